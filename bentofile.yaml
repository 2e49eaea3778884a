service: protoserve.service.app:Protoserve
description: Explained classification of ECG, text, proteins and time series. No medical device.
include:
  - /protoserve/
  - /pyproject.toml
  - /LICENSE
exclude:
  - __pycache__/
python:
  lock_packages: false
  packages:
    - onnxruntime>=1.22,<2
