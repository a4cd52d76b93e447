on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - if: github.token && !env.GITHUB_TOKEN
        run: echo "${GITHUB_TOKEN-unset}" >> "$TRACE"
