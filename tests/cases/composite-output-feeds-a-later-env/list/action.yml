outputs:
  files:
    value: ${{ steps.find.outputs.files }}
runs:
  using: composite
  steps:
    - id: find
      shell: bash
      run: printf 'files<<END\na.yml\nb.yml\nEND\n' >> "$GITHUB_OUTPUT"
    - shell: bash
      run: echo files=wrong >> "$GITHUB_OUTPUT"
