# test.sh installs pytest, and the PyTorch that the tests compare with, into .deps/envs/torch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=*=cpu_mkl*
  - torchvision=0.27.1=cpu*
  - timm
  - huggingface_hub
  - onnx
  - onnxruntime
  - safetensors
  - tensorboard
  - pytest
  - pytest-xdist
