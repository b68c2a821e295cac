"""The families of processors that kernels are compiled for.

Code for a family, unlike code for one model of processor, can be built on one machine and run on another. The x86-64
families are the levels of its ABI, and each runs the code of those before it.
"""

import platform
from functools import cache

_LEVELS = {
    "x86-64": "",
    "x86-64-v2": "cx16 sahf popcnt sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
FAMILIES = tuple(_LEVELS) if platform.machine().lower() in ("x86_64", "amd64") else ("generic",)


@cache
def usable_families() -> tuple[str, ...]:
    """Return the families whose code runs here, the fastest first."""
    from numba import config
    from numba.core.codegen import get_host_cpu_features

    features = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
    usable: tuple[str, ...] = ()
    for family in FAMILIES:
        if not all(f"+{feature}" in features for feature in _LEVELS.get(family, "").split()):
            break
        usable = family, *usable
    return usable
