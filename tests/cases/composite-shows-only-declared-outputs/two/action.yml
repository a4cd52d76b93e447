outputs:
  public:
    value: ${{ steps.it.outputs.first }}
runs:
  using: composite
  steps:
    - id: it
      shell: bash
      run: printf 'first=1\nsecond=2\n' >> "$GITHUB_OUTPUT"
