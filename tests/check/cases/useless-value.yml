on: {push: {}}
permissions: {}
jobs:
  a: # <- warning no steps
    runs-on: ubuntu-latest
    timeout-minutes: 0 # <- warning
  b:
    needs: [a, A] # <- note twice
    runs-on: [] # <- warning
    steps: [run: echo]
