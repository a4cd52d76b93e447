on: push
jobs:
  1st: {runs-on: ubuntu-latest, steps: [run: echo]} # <- error
