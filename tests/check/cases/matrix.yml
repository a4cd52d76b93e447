on: push
jobs:
  a:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: [3.1, 3.10] # <- warning quote them
        gpu: [{name: a100, count: 1}, "${{ fromJSON(vars.GPU) }}"]
        os: [linux]
        exclude:
          - gpu: {name: anything}
          - os: linxu # <- warning excludes nothing
          - system: linux # <- error
    steps: [run: echo]
  b:
    runs-on: ubuntu-latest
    strategy:
      matrix: {a: &seven [1, 2, 3, 4, 5, 6, 7], b: *seven, c: *seven} # <- warning more than 256
    steps: [run: echo]
