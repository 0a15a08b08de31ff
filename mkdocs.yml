site_name: GraphARC
site_description: A fast runtime for LangGraph agents, with stored threads, approvals, budgets and an audit trail
strict: true
# So that the built site can be read from disk.
use_directory_urls: false
watch: [python]
hooks: [docs/reference/commands.py]
exclude_docs: "*.py"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_", "!^model_(config|post_init)$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            extensions: [docs/reference/attributes.py]
            show_root_heading: true
            show_root_full_path: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Getting started: [install.md, tutorial.md, from-langgraph.md, from-0.1.7.md]
  - Guides:
      - guides/graphs.md
      - guides/threads.md
      - guides/streaming.md
      - guides/service.md
      - guides/budgets.md
      - guides/audit.md
      - guides/failures.md
      - guides/subgraphs.md
      - guides/strict.md
      - guides/executors.md
      - guides/planner.md
      - guides/testing.md
  - performance.md
  - compatibility.md
  - Reference:
      - reference/index.md
      - reference/graphs.md
      - reference/budgets.md
      - reference/strict.md
      - reference/executors.md
      - reference/errors.md
      - reference/checkpoint.md
      - reference/trace.md
      - reference/observe.md
      - reference/planner.md
      - reference/helpers.md
      - reference/commands.md
  - For contributors: [contributing/index.md, contributing/architecture.md, contributing/reliability.md]
