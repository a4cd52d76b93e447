on: push
jobs:
  short: {runs-on: gpu, container: pytorch/pytorch, steps: [run: a]} # <- warning
  by-command: {runs-on: gpu, container: ours, steps: [run: torchrun a.py]} # <- warning
  sized: {runs-on: gpu, container: {image: pytorch, options: --shm-size 8g}, steps: [run: a]}
  shared: {runs-on: gpu, container: {image: pytorch, options: --ipc=host}, steps: [run: a]}
  other: {runs-on: gpu, container: debian, steps: [run: a]}
  owner: {runs-on: gpu, container: registry/vllm-team/ubuntu:22.04, steps: [run: a]}
  lint: {runs-on: x, container: pytorch, steps: [run: pip install pytest && ruff check]} # <- note
  tests: {runs-on: x, container: pytorch, steps: [run: coverage run -m pytest]} # <- warning
  training: {runs-on: x, container: pytorch, steps: [run: python3 src/train.py]} # <- warning
  script:
    runs-on: gpu
    steps:
      - run: docker run --gpus all pytorch/pytorch python a.py # <- warning
      - run: docker run --gpus all --ipc host pytorch/pytorch python a.py
