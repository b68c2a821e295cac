site_name: polymrf
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - Tutorial: index.md
  - Models:
      - models.md
      - higher-order.md
      - constraints.md
      - connectivity.md
      - files.md
      - adapters.md
  - Solving:
      - solve.md
      - matching.md
      - multicut.md
      - ranking.md
      - min-marginals.md
      - probabilities.md
      - learning.md
      - relaxations.md
      - tighter-relaxations.md
      - semidefinite.md
      - roof-duality.md
      - frank-wolfe.md
      - blocks.md
      - certificates.md
      - tightness.md
      - gaussian.md
  - Polyhedra:
      - polyhedra.md
      - lp-files.md
      - reduction.md
  - Tools:
      - command-line.md
      - batches.md
      - plots.md
  - api.md
  - certificate-format.md
  - benchmarks.md
  - architecture.md
