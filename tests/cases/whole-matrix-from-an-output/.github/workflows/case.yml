on: push
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - id: plan
        run: echo '::set-output name=matrix::{"include":[{"model":"s","bits":8},{"model":"l"}]}'
  train:
    needs: plan
    runs-on: ubuntu-latest
    strategy:
      matrix: ${{ fromJson(needs.plan.outputs.matrix) }}
    steps:
      - run: echo "${{ matrix.model }} [${{ matrix.bits }}]" >> "$TRACE"
