# `mkdocs build` writes the manual and the API reference to build/site, and `mkdocs serve` shows them.
site_name: magmapper
site_description: Map a magnetic field where no probe can go, with honest error bars.
site_dir: build/site
use_directory_urls: false  # so that the pages also open straight from the disk
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
watch: [README.md, CHANGELOG.md, examples, magmapper, drivers]
hooks: [docs/site/hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # it would come from the internet, which many rigs' computers lack
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [griffe_inherited_docstrings]
            heading_level: 3
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            line_length: 90
            merge_init_into_class: true
            inherited_members: true
            show_if_no_docstring: true
            members_order: source
            filters: ["!^_", "!^test_"]
