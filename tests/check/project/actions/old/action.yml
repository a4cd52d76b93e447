runs:
  using: node16
  main: index.js
