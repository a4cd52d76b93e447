name: Test examples on a GPU

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: Test ${{ matrix.folder }}
    runs-on: [self-hosted, gpu]
    container:
      image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
      options: --gpus all --rm --ipc=host -v /data/scratch/examples-data:/data/ -v /dev/shm
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        folder: [ridge, spirals]
    steps:
      - uses: actions/checkout@v5
      - name: Show what the job was given
        run: |
          echo "GPUs: $CUDA_VISIBLE_DEVICES"
          echo "Datasets: $(ls /data)"
          if command -v nvidia-smi; then nvidia-smi -L; fi
      - name: Train and test
        working-directory: models/${{ matrix.folder }}
        run: bash test_ci.sh
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.folder }}
          path: models/${{ matrix.folder }}/model.json
