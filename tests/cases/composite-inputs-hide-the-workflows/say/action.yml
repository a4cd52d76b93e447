inputs:
  word: {default: inner default}
  enabled: {default: 'false'}
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "${{ inputs.word }}" >> "$TRACE"
