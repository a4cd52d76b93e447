on: push
env:
  GOOD: 1
  BAD=1: # <- warning
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
