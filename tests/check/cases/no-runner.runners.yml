on: push
jobs:
  fits: {runs-on: [cards, gpus=4, mem=64G], steps: [run: echo]}
  greedy: {runs-on: [cards, gpus=8], steps: [run: echo]} # <- warning asks for 8 GPUs
  malformed: {runs-on: [cards, mem=lots], steps: [run: echo]} # <- warning not valid
  unserved: {runs-on: [self-hosted, tpu], steps: [run: echo]} # <- warning no runner
  hosted: {runs-on: ubuntu-latest, steps: [run: echo]} # <- note
  unknown: {runs-on: "${{ vars.RUNNER }}", steps: [run: echo]}
