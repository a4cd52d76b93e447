on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: it
        uses: ./two
      - env:
          ALL: ${{ toJSON(steps.it.outputs) }}
        run: echo $ALL >> "$TRACE"
