on:
  workflow_dispatch:
    inputs:
      flag: {type: boolean}
      minutes: {type: string}
jobs:
  first:
    runs-on: ubuntu-latest
    outputs:
      made: ${{ steps.make.outputs.made }}
      lost: ${{ steps.mkae.outputs.made }} # <- warning did you mean "make"
    steps:
      - run: echo ${{ steps.make.outcome }} # <- warning has not run yet
      - {id: make, run: echo}
  call:
    uses: ./called.yml
    with: {name: x}
  second:
    needs: [first, call]
    runs-on: ubuntu-latest
    timeout-minutes: ${{ inputs.minutes }} # <- warning must be a number
    strategy:
      matrix:
        python: ["3.12"]
        gpu: [{name: a100}]
        include: [extra: true]
    steps:
      - run: echo ${{ matrix.python }} ${{ matrix.gpu.name }} ${{ matrix.extra }}
      - run: echo ${{ matrix.pyhton }} # <- warning did you mean "python"
      - run: echo ${{ matrix.level || '-q' }} # <- note
      - run: pytest ${{ matrix.pytest-args }} # <- note
      - run: echo ${{ matrix.extras || '-q' }} # <- warning
      - run: echo ${{ matrix.gpu }} # <- warning "Object"
      - run: echo ${{ needs.first.outputs.made }} ${{ needs.call.outputs.version }}
      - run: echo ${{ needs.call.outputs.versoin }} # <- warning
      - run: echo ${{ github.repository.name }} # <- warning has no members
      - run: echo ${{ github.zzz }} # <- warning define it
      - run: echo ${{ github.event.inputs.minute }} # <- warning
      - run: echo ${{ format('{1}', 'a', 'b') }} # <- warning never uses
      - run: echo ${{ format('{0}{1}', 'a') }} # <- error
      - run: echo ${{ fromJSON('[1') }} # <- error
      - {if: "inputs.flag == 'true'", run: echo} # <- warning without quotes
      - {if: "inputs.flag == 'true' || inputs.flag == true", run: echo}
      - {if: "needs.first.outputs.made == true", run: echo} # <- warning in quotes
      - {if: "contains(needs.*.result, 'failure')", run: echo}
      - {if: "secrets.TOKEN", run: echo} # <- error not available
      - {id: greet, uses: ./actions/greet}
      - run: echo ${{ steps.greet.outputs.greetings }} # <- warning
      - run: |
          echo ${{ 1 + 1 }} # <- error arithmetic
          echo ${{ "a" }} # <- error single quotes
          # echo ${{ inputs.gone }} # <- note
          echo ${{ runner.oss }} # <- warning
  third:
    runs-on: ubuntu-latest
    strategy:
      matrix: ${{ fromJSON(vars.MATRIX) }}
    steps:
      - run: echo ${{ matrix.anything.at.all }}
      - run: echo ${{ needs.first.result }} # <- warning add "first"
