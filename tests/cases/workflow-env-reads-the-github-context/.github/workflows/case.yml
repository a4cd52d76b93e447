on: push
env:
  OUT: ${{ github.workspace }}/out
  TAG: ${{ github.event_name }}-${{ github.sha }}
  LITERAL: $GITHUB_SHA
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: |
          test "$OUT" = "$GITHUB_WORKSPACE/out"
          test "$TAG" = "push-$GITHUB_SHA"
          echo "$LITERAL" >> "$TRACE"
