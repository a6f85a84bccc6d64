channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow-skinny==3.19.0
  - scikit-learn==1.9.1
  - skops==0.16.0
  - pandas==3.1.2
name: mlflow-env
