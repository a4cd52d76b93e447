inputs:
  enabled: {required: true}
runs:
  using: composite
  steps:
    - if: fromJSON(inputs.enabled)
      uses: ./say
      with: {word: ran, enabled: false}
    - if: inputs.enabled == 'false'
      uses: ./say
      with: {word: wrong}
