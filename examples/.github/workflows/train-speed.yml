# Fails a pull request that makes training slower than it is on main. It needs a Python with PyTorch.
name: Training speed
on:
  push:
    branches: [main]
    paths: [distributed/**]
  pull_request:
    paths: [distributed/**]

jobs:
  speed:
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu, gpus=2]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - name: Measure
        run: roost train --scale 1,2 --fail-below 95% script distributed/train_ddp.py --steps 1000
