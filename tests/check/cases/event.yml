on:
  push:
    branch: main # <- warning did you mean "branches"
  pull_requests: # <- error did you mean "pull_request"
  workflow_run: # <- warning names no workflow
  workflow_dispatch:
    inputs:
      a: {type: choice} # <- warning no options
      b: {type: choice, options: [x, y], default: z} # <- warning not an option
      c: {type: boolean, default: yes} # <- warning not a boolean
      d: {type: boolean, default: "false"}
      e: {options: [x]} # <- warning type: choice
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
