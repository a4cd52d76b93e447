on: push
jobs:
  a:
    runs-on: ubuntu-latest
    Steps: [] # <- error did you mean "steps"
    steps:
      - run: echo
        env: *nowhere # <- error no anchor
        with: {} # <- error
