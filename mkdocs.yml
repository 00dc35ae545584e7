site_name: detection_ops
site_description: The input side of object detection for TensorFlow 2 and Keras 3
site_dir: build/site

# A dead link, a dead anchor or a page that the navigation lacks fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]

plugins:
  - search:
      separator: '[\s\-.,:=()\[\]"/]+' # So that "Mosaic" finds "layers.Mosaic(640)".

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start:
      - Overview: index.md
      - Installing: install.md
      - Tutorial: tutorial.md
  - Data:
      - Sources: sources.md
      - Converting: convert.md
      - Class ids: class-ids.md
      - Checking: checking.md
  - Pipelines:
      - Samples and layers: pipelines.md
      - Augmentation: augmentation.md
      - Gallery: gallery.md
      - Masks and keypoints: masks.md
      - Large images: aerial.md
      - Configs: configs.md
  - Training:
      - The train command: training.md
      - Loading: loading.md
      - Resuming: resuming.md
      - Keras: keras.md
      - Many machines: distributed.md
  - Shipping:
      - Evaluating: evaluation.md
      - Predicting: predicting.md
      - Exporting: export.md
      - Phones and boards: edge.md
  - Reference:
      - Dataset formats: formats.md
      - Records: records.md
      - Layers: layers.md
      - Config format: config-format.md
      - Loader: loader.md
      - Scores: scores.md
      - Export format: export-format.md
      - Ops: ops.md
      - Command line: command-line.md
      - Migration: migration.md
      - Performance: performance.md
      - API: api.md
      - Development: development.md
