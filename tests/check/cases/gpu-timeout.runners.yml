on: push
jobs:
  by-label: {runs-on: [self-hosted, linux.8xlarge.nvidia.gpu], steps: [run: a]} # <- warning
  by-runner: {runs-on: cards, steps: [run: a]} # <- warning
  by-option: {runs-on: x, container: {image: a, options: --gpus all}, steps: [run: a]} # <- warning
  limited: {runs-on: gpu, timeout-minutes: 5, steps: [run: a]}
  step-limited: {runs-on: gpu, steps: [{run: a, timeout-minutes: 5}]}
  off: {if: false, runs-on: gpu, steps: [run: a]}
  capped: {runs-on: capped, steps: [run: a]}
  none: {runs-on: [self-hosted, no-gpu, gpus=0, tag=build-gpu], steps: [run: a]}
