on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./tools/greet
      - run: echo "after [${{ github.action_path }}] ${GITHUB_ACTION_PATH-unset}" >> "$TRACE"
