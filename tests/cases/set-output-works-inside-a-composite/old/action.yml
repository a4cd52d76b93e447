outputs:
  text:
    value: ${{ steps.second.outputs.text }}
runs:
  using: composite
  steps:
    - id: first
      shell: bash
      run: echo '::set-output name=text::50%25 a::b'
    - id: second
      shell: bash
      run: echo '::set-output name=text::${{ steps.first.outputs.text }}, seen'
