site_name: tomosplit
nav:
  - index.md
  - Tutorials:
      - spectral.md
      - grating.md
  - your-data.md
  - slices.md
  - series.md
  - concentrations.md
  - elements.md
  - trust.md
  - Methods:
      - denoiser.md
      - methods.md
      - corrections.md
  - large-scans.md
  - Reference:
      - conventions.md
      - commands.md
      - python.md
      - settings.md
      - files.md
  - benchmarks.md
  - architecture.md
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
