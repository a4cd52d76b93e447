on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: it
        uses: ./old
      - run: echo "${{ steps.it.outputs.text }}" >> "$TRACE"
