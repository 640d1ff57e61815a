site_name: gfnoma-env
site_description: A PettingZoo and Gymnasium environment for grant-free NOMA, with RL baselines

theme:
  name: material
  font: false  # Nothing is fetched from elsewhere. Equations are plain Unicode.
  features: [content.code.copy, navigation.indexes, navigation.footer]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., baselines]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # The adapters document theirs on the class.

# Broken links and anchors, and pages missing from the menu, fail the build.
validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn

nav:
  - Start: index.md
  - NOMA primer: primer.md
  - Tutorial: tutorial.md
  - Environment:
      - model.md
      - receiver.md
      - settings.md
      - observations.md
      - evaluation.md
      - rendering.md
      - extending.md
      - gpu.md
      - performance.md
  - Scenarios:
      - scenarios/anonymous.md
      - scenarios/freshness.md
      - scenarios/factory.md
      - scenarios/layered.md
      - scenarios/paper.md
      - scenarios/poisson.md
      - scenarios/sensor.md
      - scenarios/massive.md
      - scenarios/semi.md
      - scenarios/jammer.md
  - Libraries:
      - libraries/index.md
      - libraries/pettingzoo.md
      - libraries/gymnasium.md
      - libraries/stable-baselines3.md
      - libraries/torchrl.md
      - libraries/jax.md
      - libraries/benchmarl.md
      - libraries/rllib.md
      - libraries/agilerl.md
  - Baselines:
      - learners.md
      - comparators.md
      - runs.md
      - custom-learners.md
      - power-pool.md
      - sweep.md
      - paper.md
      - open-questions.md
      - q-learning.md
      - benchmark.md
      - leaderboard.md
  - API reference: api.md
  - development.md
  - architecture.md
