# From the repository root: conda env create -f environment.yml && conda activate ctxgan
name: ctxgan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch>=2.6
  - torchvision>=0.21
  - timm>=1.0.9
  - av>=12
  - imageio>=2.35
  - scikit-image>=0.24
  - numpy>=2
  - scipy>=1.13
  - pandas>=2.2
  - pillow>=10.3
  - matplotlib-base>=3.8
  - seaborn-base>=0.13
  - pydantic>=2.7
  - safetensors>=0.4
  - jupyterlab>=4
  - ipywidgets>=8
  - pip
  - pip:
      # Only nbdev 2 reads settings.ini and has nbdev_test. It needs these versions of its own dependencies.
      - nbdev==2.4.14
      - fastcore==1.12.47
      - execnb==0.1.18
      - ghapi==1.1.1
      - fastgit==0.1.4
      - papermill==2.7.0
      - -e .[dev]
