on:
  workflow_dispatch:
    inputs:
      word: {type: string}
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./say
        with:
          word: from ${{ inputs.word }}
      - uses: ./say
      - run: echo "${{ inputs.word }}" >> "$TRACE"
