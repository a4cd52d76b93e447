on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - {id: one, run: echo}
      - {id: ONE, run: echo} # <- error line 6
