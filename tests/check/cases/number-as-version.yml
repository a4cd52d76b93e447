on: push
jobs:
  a:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: [3.9, 3.10, "3.10"] # <- warning the number 3.1
        dropout: [0.10]
    steps: [run: echo]
