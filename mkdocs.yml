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
  - installing.md
  - State a model:
      - models.md
      - higher-order.md
      - constraints.md
      - files.md
      - adapters.md
  - Find the best:
      - solve.md
      - semidefinite.md
      - matching.md
      - connectivity.md
      - multicut.md
      - gaussian.md
  - Look beyond one labelling:
      - ranking.md
      - min-marginals.md
      - probabilities.md
      - learning.md
  - Bound and check:
      - relaxations.md
      - tighter-relaxations.md
      - roof-duality.md
      - frank-wolfe.md
      - tightness.md
      - certificates.md
  - Write linear programs:
      - lp-files.md
      - polyhedra.md
      - reduction.md
  - Run and draw:
      - batches.md
      - blocks.md
      - command-line.md
      - plots.md
  - api.md
  - certificate-format.md
  - benchmarks.md
  - architecture.md
