runs:
  using: composite
  steps:
    - shell: bash
      working-directory: ${{ github.action_path }}
      run: test . -ef "$GITHUB_ACTION_PATH" && cat greeting.txt >> "$TRACE"
