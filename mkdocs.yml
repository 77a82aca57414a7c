site_name: rfesvm
site_description: Exact, fast SVM feature elimination with an unbiased estimate of its performance
strict: true
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false # The site loads nothing from outside.
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            merge_init_into_class: true
            separate_signature: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - tutorial.md
  - Using it: [command.md, python.md, data.md, columns.md]
  - Results of a run: [report.md, predict.md, sweeps.md, mlflow.md]
  - Method: [method.md, evaluation.md, backends.md]
  - Evidence: [results.md, validation.md, benchmarks.md]
  - Extending it: [extending.md, architecture.md]
