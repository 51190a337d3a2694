# From the repository root: conda env create -f environment.yml && conda activate ctxgan
# The libraries come from pip, at the versions in constraints.txt, because conda-forge's builds for this Python trail them.
name: ctxgan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - jupyterlab
      - papermill
      - torch
      - torchvision
      - scikit-image
      - matplotlib
      - seaborn
      - nbdev
      - --editable .[dev]
