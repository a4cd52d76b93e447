on: push
jobs:
  a:
    runs-on: ubuntu-latest
    env: {FLAGS: -O2}
    steps:
      - uses: actions/checkout@v4
      - uses: ./show
        env:
          FLAGS: ${{ env.FLAGS }} -g
        with:
          flags: ${{ env.FLAGS }}
      - run: echo "after $FLAGS" >> "$TRACE"
