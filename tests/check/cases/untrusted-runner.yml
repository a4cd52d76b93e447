on: [push, pull_request]
jobs:
  open:
    if: github.repository == 'lab/model'
    runs-on: [self-hosted, gpu] # <- warning
    steps: [run: make]
  hosted: {runs-on: ubuntu-latest, steps: [run: make]}
  own:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    steps: [run: make]
  behind-own: {needs: own, runs-on: self-hosted, steps: [run: make]}
  despite-own:
    needs: own
    if: always()
    runs-on: self-hosted # <- warning
    steps: [run: make]
  labelled:
    if: contains(github.event.pull_request.labels.*.name, 'gpu')
    runs-on: self-hosted
    steps: [run: make]
  pushed: {if: "github.event_name == 'push'", runs-on: self-hosted, steps: [run: make]}
  approved: {environment: gpu, runs-on: self-hosted, steps: [run: make]}
  by-matrix:
    strategy:
      matrix: {runner: [ubuntu-latest, [self-hosted, gpu]]}
    runs-on: ${{ matrix.runner }} # <- warning
    steps: [run: make]
