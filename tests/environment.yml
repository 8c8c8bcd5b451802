# The tests' peer and runner. test.sh installs it into .deps/envs/torch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=*=cpu_mkl*
  - torchvision=0.27.1=cpu*
  - huggingface_hub
  - safetensors
  - tensorboard
  - pytest
