on: push
jobs:
  a:
    runs-on: ubuntu-latest
    defaults: {run: {shell: python}}
    steps:
      - run: |
          import os
          def f(x):
              return [x + y for y in os.environ]
          print(f("${{ github.sha }}"), ${{ strategy.job-index }}, __file__)
          print(sys.argv) # <- warning "sys" is not defined
      - run: |
          x = 1
          print "x" # <- warning invalid Python
