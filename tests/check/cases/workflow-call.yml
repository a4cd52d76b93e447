on: push
jobs:
  good: {uses: ./called.yml, with: {name: x, count: "${{ fromJSON(vars.N) }}"}}
  lacking: {uses: ./called.yml} # <- error lacks the input "name"
  extra: {uses: ./called.yml, with: {name: x, cuont: 1}} # <- error did you mean "count"
  typed: {uses: ./called.yml, with: {name: x, count: "${{ vars.N }}"}} # <- warning must be a number
  stingy: {uses: ./called.yml, with: {name: x}, permissions: {}} # <- error contents: read
  absent: {uses: ./absent.yml} # <- error cannot read
  outside: {uses: ./../cases/shell.yml} # <- error outside the repository
  unfetched: {uses: a/b/.github/workflows/c.yml@v1, with: {anything: x}}
