name: trigdesign
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  - pip:
      - -r requirements.lock
      - -e .
