# Prepares the machine that .ci/run expects, and runs it. The checks themselves belong in that script.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests' SLURM cluster makes network namespaces and mounts, and its daemons need an init to reap them.
      options: --privileged --init --shm-size 2g
    env:
      CUDA_HOME: /opt/cuda
      CUDACXX: /opt/cuda/bin/nvcc
      CUDNN_ROOT: /opt/cuda
      NCCL_ROOT: /opt/cuda
    steps:
      - name: Install the base tools
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates curl g++ git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install CUDA, cuDNN and NCCL for the GPU emulator
        run: >-
          CONDA_OVERRIDE_CUDA=13.0 micromamba create --yes --prefix "$CUDA_HOME"
          --override-channels --channel conda-forge
          cuda-version=13.0 cuda-nvcc-impl cuda-nvtx-dev 'cudnn>=9.8' nccl
      - run: .ci/run
