on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: Actions/Checkout@v3.5.2 # <- warning version 5
      - uses: actions/checkout@v4 # <- note Node 20
      - uses: actions/checkout@v5
      - uses: actions/checkout@0123456789012345678901234567890123456789 # v2 # <- warning
      - uses: actions/checkout@0123456789012345678901234567890123456789
      - uses: styfle/cancel-workflow-action@0.12.0 # <- warning
      - uses: styfle/cancel-workflow-action@0.12.1
      - uses: ./actions/old # <- warning Node 16
