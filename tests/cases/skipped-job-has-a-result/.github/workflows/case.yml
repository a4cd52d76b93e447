on: push
jobs:
  never:
    if: github.event_name == 'release'
    runs-on: ubuntu-latest
    steps:
      - run: echo never >> "$TRACE"
  report:
    needs: never
    if: always() && contains(needs.*.result, 'skipped')
    runs-on: ubuntu-latest
    steps:
      - run: echo "${{ needs.never.result }} ${{ job.status }}" >> "$TRACE"
