on: push
defaults:
  run: {shell: bash, working-directory: sub}
jobs:
  a:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        via: [job]
    defaults:
      run:
        shell: env VIA=${{ matrix.via }} sh -e {0}
    steps:
      - shell: sh
        working-directory: ${{ matrix.nowhere }}
        run: mkdir sub; test . -ef "$GITHUB_WORKSPACE" && echo workspace >> "$TRACE"
      - run: echo "$VIA $(basename "$PWD")" >> "$TRACE"
