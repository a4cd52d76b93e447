on: push
jobs:
  hosted:
    runs-on: ubuntu-latest
    container: {image: a, options: --rm --gpus all} # <- warning ubuntu-latest has none
    steps:
      - run: docker run --gpus=all a # <- warning
      - run: python train.py --gpus 2
  plain:
    runs-on: plain
    container: {image: a, options: --gpus all} # <- warning "plain" has none
    steps: [run: echo]
  cards:
    runs-on: cards
    container: {image: a, options: --gpus all}
    steps: [run: docker run --gpus all a]
