inputs:
  flags: {required: true}
runs:
  using: composite
  steps:
    - shell: bash
      run: printf '%s\n' "input ${{ inputs.flags }}" "env $FLAGS" >> "$TRACE"
