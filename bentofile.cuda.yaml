# The same Bento with the CUDA libraries. It refuses to start without a GPU.
service: protoserve.service.app:Protoserve
description: Explained classification of ECG, text, proteins and time series. No medical device.
include:
  - /protoserve/
  - /pyproject.toml
  - /LICENSE
exclude:
  - __pycache__/
envs:
  - name: PROTOSERVE_DEVICE
    value: cuda
python:
  lock_packages: false
  packages:
    - onnxruntime-gpu[cuda,cudnn]>=1.22,<2
