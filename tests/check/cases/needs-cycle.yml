on: push
jobs:
  a: {needs: b, runs-on: ubuntu-latest, steps: [run: echo]} # <- error
  b: {needs: a, runs-on: ubuntu-latest, steps: [run: echo]} # <- error
  c: {needs: a, runs-on: ubuntu-latest, steps: [run: echo]}
