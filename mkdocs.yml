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
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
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
  - Start:
      - Home: index.md
      - A classifier: tutorial-classifier.md
      - A regression: tutorial.md
      - A risk model: tutorial-risk.md
      - Gallery: figures.md
  - Read the result:
      - Verdicts: audit.md
      - Shares: shares.md
      - Performance: subgroups.md
      - Another cohort: transfer.md
      - What to report: reporting.md
      - Glossary: glossary.md
  - How to:
      - Read tables: tables.md
      - Capture a model's layers: capture.md
      - Compare foundation models: embeddings.md
      - Read NIfTI images: nifti.md
      - Use a store: store.md
      - Combine folds and models: folds.md
      - Intervene and repair: repair.md
      - Find patterns and leaks: patterns.md
      - Use R: r.md
      - Use the command line: cli.md
  - Methods:
      - The estimator: method.md
      - Intervals and p-values: inference.md
      - The effects model: effects.md
      - Tests of the predictions: validation-tests.md
      - Baselines: baselines.md
  - Evidence:
      - Summary: validation.md
      - CheXNet and new cohorts: study-cohorts.md
      - Collections in HAM10000: study-sources.md
      - ToyBrains: study-toybrains.md
      - A planted shortcut: study-skin.md
      - Repairing it: study-repair.md
      - Brain age: study-brain.md
      - Calibration: calibration.md
      - Benchmarks: benchmarks.md
  - Reference:
      - Functions and results: reference.md
      - Results, files and promises: api.md
      - Changelog: changelog.md
      - Contributing: contributing.md
