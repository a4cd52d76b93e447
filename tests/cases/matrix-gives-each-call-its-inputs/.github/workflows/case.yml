on: push
jobs:
  call:
    strategy:
      matrix:
        site: [east, west]
    uses: ./.github/workflows/called.yml
    with:
      site: ${{ matrix.site }}
