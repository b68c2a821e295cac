"""Side-by-side timings of polymrf and its peers. Run ``python -m benchmarks SUITE...``."""
