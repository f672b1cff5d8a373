# .ci/docs installs the tools and builds this. tools/manual.py adds the pages that are not in docs/.
site_name: ast2grad
site_description: Gradients of unchanged NumPy code, as readable generated Python
use_directory_urls: false # The site then works from a folder, with no server.

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Fit an ODE: solvers.md
      - Optimise with sparse derivatives: optimisation.md
      - Make it fast: speed.md
      - Save memory: memory.md
      - Debug a gradient: debugging.md
      - Write your own derivative: rules.md
      - Train a network: networks.md
      - Run on MPI ranks: sharding.md
      - Use with PyTorch or JAX: frameworks.md
      - Export a gradient: export.md
      - Come from another tool: migrating.md
      - Samples: samples/README.md
  - Reference:
      - API: api.md
      - Jacobians and batches: jacobians.md
      - Supported Python: python.md
      - Library functions: functions.md
      - Numerical libraries: numerical-libraries.md
      - The native backend: native.md
      - Guarantees and limits: guarantees.md
      - Performance: performance.md
      - Glossary: glossary.md
      - Changelog: CHANGELOG.md
  - Docstrings:
      - docstrings/ast2grad.md
      - docstrings/ast2grad.nn.md
      - docstrings/ast2grad.nn.functional.md
      - docstrings/ast2grad.optim.md
      - docstrings/ast2grad.parallel.md
  - Internals:
      - Architecture: architecture.md
      - Testing: testing.md
      - Contributing: CONTRIBUTING.md
not_in_nav: "*.py.md"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Readers' browsers fetch nothing from elsewhere.
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [tools/manual.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, ast2grad, samples]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
