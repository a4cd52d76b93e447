on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: list
        uses: ./list
      - env:
          FILES: ${{ steps.list.outputs.files }}
        run: for file in $FILES; do echo "$file"; done >> "$TRACE"
