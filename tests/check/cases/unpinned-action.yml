on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: some/action@main # <- note
      - uses: some/action@0123456789012345678901234567890123456789
      - uses: docker://alpine:3 # <- note
      - uses: ./actions/greet
