on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - id: lint
        continue-on-error: ${{ steps.lint.outputs.advisory == 'true' }}
        run: echo advisory=true >> "$GITHUB_OUTPUT"; exit 3
      - run: echo "${{ steps.lint.outcome }} ${{ steps.lint.conclusion }} ${{ job.status }}" >> "$TRACE"
