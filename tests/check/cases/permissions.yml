on: push
permissions:
  content: read # <- error did you mean "contents"
  id-token: read # <- error
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
