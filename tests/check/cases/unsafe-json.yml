on:
  workflow_dispatch:
    inputs: {names: {}}
jobs:
  a:
    runs-on: ubuntu-latest
    env:
      NAMES: ${{ inputs.names }}
    steps:
      - id: s
        run: |
          list="[$NAMES]"
          echo "pasted=$list" >> "$GITHUB_OUTPUT" # <- warning line 18
          echo "unread=$list" >> "$GITHUB_OUTPUT"
          echo "built=$(jq -cn --arg n "$NAMES" '[$n]')" >> "$GITHUB_OUTPUT"
          echo "whole=${NAMES}" >> "$GITHUB_OUTPUT"
          echo "constant=[1, $RANDOM]" >> "$GITHUB_OUTPUT"
      - if: fromJSON(steps.s.outputs.pasted)
        run: echo
      - if: fromJSON(steps.s.outputs.built) && fromJSON(steps.s.outputs.whole)
        run: echo
      - if: fromJSON(steps.s.outputs.constant) && fromJSON(format('[{0}]', toJSON(inputs.names)))
        run: echo
      - if: fromJSON(format('["{0}"]', inputs.names)) # <- warning
        run: echo
