on: push
env:
  A: &used 1
  B: *used
  C: &unused 1 # <- note
jobs: {a: {runs-on: ubuntu-latest, steps: [run: a &b]}}
