on:
  workflow_call:
    inputs:
      name: {type: string, required: true}
      count: {type: number}
    outputs:
      version: {value: "1"}
jobs:
  job:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    steps:
      - run: echo ${{ inputs.name }}
