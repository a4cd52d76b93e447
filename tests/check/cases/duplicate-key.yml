on: push
env:
  A: 1
  a: 2 # <- error line 3
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
