on:
  workflow_call:
    inputs:
      site: {type: string, required: true}
jobs:
  a:
    runs-on: ubuntu-latest
    env:
      SITE: ${{ inputs.site }}
    steps:
      - run: echo "$SITE" >> "$TRACE"
