site_name: fasthgf
theme:
  name: mkdocs
  navigation_depth: 3
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
nav:
  - index.md
  - Networks:
      - model.md
      - networks.md
      - exponential-families.md
      - online.md
      - planning.md
      - extending.md
  - Inference:
      - sweeps.md
      - response-models.md
      - data-tables.md
      - fitting.md
      - hierarchical.md
  - Deep learning:
      - deep-networks.md
      - deep-learning-rules.md
      - pipelines.md
  - Speed:
      - backends.md
      - clusters.md
      - performance.md
  - Moving over:
      - from-pyhgf.md
      - from-matlab.md
  - architecture.md
  - api.md
