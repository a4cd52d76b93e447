name: Greet
description: Greets.
input: {} # <- warning did you mean "inputs"
inputs:
  who:
    defualt: x # <- warning did you mean "default"
runs:
  using: node24
  main: dist/index.js # <- warning has no dist/index.js
  post: ../../scripts/train.py
