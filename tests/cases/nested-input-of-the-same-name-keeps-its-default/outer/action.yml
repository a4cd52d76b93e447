inputs:
  word: {required: true}
runs:
  using: composite
  steps:
    - uses: ./say
    - shell: bash
      run: echo "${{ inputs.word }}" >> "$TRACE"
