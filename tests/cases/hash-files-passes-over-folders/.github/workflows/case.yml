on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: mkdir -p .git empty src/deep; echo 1 > .git/HEAD; echo 2 > src/deep/a; echo 3 > top
      - if: hashFiles('**', '!.git') == hashFiles('src/deep/a', 'top') && hashFiles('top')
        run: echo files >> "$TRACE"
      - if: hashFiles('empty') == ''
        run: echo empty >> "$TRACE"
      - if: hashFiles('*/', '!.git') == hashFiles('src/deep/a')
        run: echo slash >> "$TRACE"
