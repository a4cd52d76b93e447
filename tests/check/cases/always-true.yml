on: push
jobs:
  a:
    if: ${{ always() }} && github.ref == 'x' # <- warning text beside
    runs-on: ubuntu-latest
    steps:
      - run: echo
        if: | # <- warning white space
          ${{ github.ref == 'x' }}
      - run: echo
        if: >-
          ${{ github.ref == 'x' }}
      - {run: echo, if: "github.ref == 'a' || 'b'"} # <- warning stands alone
      - {run: echo, if: "github.ref != 'a' || github.ref != 'b'"} # <- warning use &&
      - {run: echo, if: "github.ref != 'a' || github.sha != 'b'"}
      - {run: echo, if: true} # <- note
      - {run: echo, if: always()}
