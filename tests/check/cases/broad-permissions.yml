on: push
permissions:
  contents: write # <- note all 2 jobs
  issues: read
jobs:
  a: {runs-on: ubuntu-latest, steps: [run: echo]}
  b: {runs-on: ubuntu-latest, steps: [run: echo]}
  c: {permissions: write-all, runs-on: ubuntu-latest, steps: [run: echo]} # <- warning
