on: push
env: {WHO: workflow}
jobs:
  a:
    runs-on: ubuntu-latest
    env: {WHO: job}
    steps:
      - run: echo "1 $WHO" >> "$TRACE"; echo WHO=exported >> "$GITHUB_ENV"
      - env: {WHO: step}
        run: echo "2 $WHO ${{ env.WHO }}" >> "$TRACE"
      - run: echo "3 $WHO ${{ env.WHO }}" >> "$TRACE"
