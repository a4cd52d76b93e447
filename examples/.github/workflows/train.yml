# Trains on two nodes, for as many allocations as it takes. It needs a runner on Slurm, and a
# Python with PyTorch:
#   roost run train.yml --backend slurm
name: Train
on:
  workflow_dispatch:
    inputs:
      steps:
        description: Training steps
        type: number
        default: 2000

jobs:
  train:
    runs-on: [self-hosted, gpu, nodes=2, gpus=2]
    timeout-minutes: 240
    outputs:
      throughput: ${{ steps.train.outputs.throughput }}
    steps:
      - uses: actions/checkout@v4
      - id: train
        name: Train
        env:
          STEPS: ${{ inputs.steps }}
        run: >-
          roost train --warn-before 2m --requeue 5 --max-restarts 2 --hang-timeout 10m
          script distributed/train_ddp.py --steps "$STEPS"
      - name: Collect the checkpoint
        run: cp -r "$ROOST_CHECKPOINT_DIR" model
      - uses: actions/upload-artifact@v4
        with:
          name: model
          path: model
