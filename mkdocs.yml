site_name: fmodel
site_description: Strictly typed, functional learning from statistics

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/reference/extension.py]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
          paths: [.]

nav:
  - Which function for which job: index.md
  - Guides:
      - models.md
      - composing.md
      - tables.md
      - streams.md
      - monitoring.md
      - auto-segment.md
      - change-points.md
      - priors.md
      - uncertainty.md
      - hidden-markov-models.md
      - trees.md
      - forests.md
      - mixtures.md
      - mixture-method.md
      - large-mixtures.md
      - classifiers.md
      - rules.md
      - oracles.md
      - scikit-learn.md
      - parallel.md
      - storage.md
      - pictures.md
  - Extending:
      - writing-a-model.md
      - extending.md
      - writing-an-oracle.md
  - Course:
      - course/index.md
      - course/1-records.md
      - course/2-monoids.md
      - course/3-folds.md
      - course/4-laws.md
      - course/5-effects.md
      - course/6-reductions.md
      - course/7-dynamic-programming.md
      - course/8-nesting.md
      - course/9-stacks.md
      - Solutions:
          - course/solutions-1.md
          - course/solutions-2.md
          - course/solutions-3.md
          - course/solutions-4.md
          - course/solutions-5.md
          - course/solutions-6.md
          - course/solutions-7.md
          - course/solutions-8.md
          - course/solutions-9.md
  - Reference:
      - reference/index.md
      - fmodel: reference/fmodel.md
      - fmodel.models: reference/models.md
      - fmodel.models.estimators: reference/estimators.md
      - fmodel.changepoint: reference/changepoint.md
      - fmodel.tree: reference/tree.md
      - fmodel.mixture: reference/mixture.md
      - fmodel.hmm: reference/hmm.md
      - fmodel.pac: reference/pac.md
      - fmodel.pu: reference/pu.md
      - fmodel.laws: reference/laws.md
      - fmodel.plot: reference/plot.md
      - fmodel.storage: reference/storage.md
      - fmodel.sklearn: reference/sklearn.md
      - fmodel.datasets: reference/datasets.md
      - limits.md
      - model-type-paper.md
      - denis.md
  - Benchmarks:
      - Overview: benchmarks.md
      - benchmarks/first_call.md
      - benchmarks/models.md
      - benchmarks/streams.md
      - benchmarks/stack.md
      - benchmarks/scaling.md
      - benchmarks/monitor.md
      - benchmarks/auto_segment.md
      - benchmarks/changepoint.md
      - benchmarks/own_family.md
      - benchmarks/hmm.md
      - benchmarks/tree.md
      - benchmarks/forest.md
      - benchmarks/mixture.md
      - benchmarks/classifiers.md
      - benchmarks/pu.md
      - benchmarks/pac.md
      - benchmarks/parallel.md
  - architecture.md
