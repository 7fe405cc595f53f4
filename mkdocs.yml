site_name: skills-di
site_description: Dependency injection for the skills of LLM agents.

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Web fonts would be requests to another host.
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Switch to light mode }
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as GitHub's, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            # The special names are those that tests/test_public_api.py counts as public.
            filters: ["!^_", "^(__call__|__enter__|__aenter__|__add__|__getitem__|_load_implicits)$"]
            line_length: 88
            members_order: source
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Building:
          - guides/organisations-and-roles.md
          - guides/keys-and-budgets.md
          - guides/managers-approval.md
          - guides/rest-api.md
          - guides/testing-an-agent.md
      - Running:
          - guides/deploying.md
          - guides/failed-runs.md
          - guides/export-and-delete.md
      - Migrating:
          - guides/from-emp-agents.md
          - guides/from-pydantic-ai.md
          - guides/from-fastapi.md
  - Reference:
      - Core:
          - injection.md
          - skills.md
          - agents.md
          - sessions.md
          - models.md
          - errors.md
      - Tenants and control:
          - tenants.md
          - policies.md
          - reviews.md
          - usage.md
      - Tools and prompts:
          - schema-tools.md
          - code-tools.md
          - specialists.md
          - files.md
          - templates.md
      - Ready skills:
          - skillsets.md
          - tables.md
          - openapi.md
          - tool-search.md
          - skill-folders.md
      - Production:
          - stores.md
          - serving.md
          - chat.md
          - temporal.md
      - Integrations:
          - mcp.md
          - frameworks.md
      - Development:
          - testing.md
          - versions.md
          - cli.md
  - API:
      - Overview: api/index.md
      - Core:
          - api/agents.md
          - api/injection.md
          - api/tools.md
          - api/errors.md
          - api/events.md
          - api/messages.md
          - api/models.md
          - api/stores.md
          - api/prompts.md
          - api/manifest.md
          - api/testing.md
      - Skills:
          - api/skillsets.md
          - api/authoring.md
      - Integrations:
          - api/mcp.md
          - api/web.md
          - api/temporal.md
          - api/frameworks.md
  - About:
      - guarantees.md
      - comparison.md
      - performance.md
      - architecture.md
