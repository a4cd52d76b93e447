on: push
jobs:
  prepare: {runs-on: ubuntu-latest, steps: [run: echo]}
  test:
    needs: preparation # <- error did you mean "prepare"
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ needs.preparation.result }} # <- warning did you mean "prepare"
      - run: echo ${{ join(needs.*.result) }}
