site_name: icon_stats
site_description: Audit a neural network for shortcuts
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks/pages.py]
exclude_docs: hooks/
extra_css: [site.css]
extra:
  # The pages whose examples the build runs, to show their output and figures.
  run_pages: ["*"]
markdown_extensions:
  - attr_list
  - tables
  - pymdownx.arithmatex:
      generic: true
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks/shared_options.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: true
              warn_missing_types: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            inherited_members: true
            heading_level: 3
            filters: ["!^_"]
nav:
  - Home: index.md
  - Tutorials:
      - A classifier: tutorial-classifier.md
      - A regression: tutorial.md
  - How to:
      - Combine folds and compare models: folds.md
      - Compare foundation models: embeddings.md
      - Repair a model: repair.md
      - Find unlabelled patterns: patterns.md
      - Report an audit: reporting.md
  - Analyses:
      - The audit: audit.md
      - The effects model: effects.md
      - Another cohort: transfer.md
      - Shares: shares.md
      - Intervals and p-values: inference.md
      - Tests of the predictions: validation-tests.md
      - Performance: subgroups.md
      - Baselines: baselines.md
      - Figures and the report: figures.md
  - Data:
      - Tables: tables.md
      - Models: capture.md
      - NIfTI images: nifti.md
      - The store: store.md
  - Reference:
      - Results, files and promises: api.md
      - Functions and results: reference.md
      - Command line: cli.md
      - R: r.md
      - The estimator: method.md
  - Evidence:
      - Studies: validation.md
      - Collections in HAM10000: study-sources.md
      - CheXNet and new cohorts: study-cohorts.md
      - ToyBrains: study-toybrains.md
      - Skin: study-skin.md
      - Repair: study-repair.md
      - Brain: study-brain.md
      - Calibration: calibration.md
      - Benchmarks: benchmarks.md
  - Contributing: contributing.md
