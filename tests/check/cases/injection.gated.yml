on: {pull_request: {types: [labeled, closed]}}
jobs:
  build:
    runs-on: ubuntu-latest
    outputs:
      branch: ${{ steps.own.outputs.branch }}
      either: ${{ steps.own.outputs.either }}
      open: ${{ steps.any.outputs.branch }}
    steps:
      - id: own
        if: ${{ !github.event.pull_request.head.repo.fork }}
        env:
          BRANCH: ${{ github.head_ref }}
          TITLE: ${{ github.event.pull_request.title }}
        run: |
          echo ${{ github.event.pull_request.head.ref }} # <- note whoever pushes
          echo ${{ github.event.pull_request.title }} # <- warning anyone
          echo "branch=$BRANCH" >> "$GITHUB_OUTPUT"
          echo "either=$BRANCH $TITLE" >> "$GITHUB_OUTPUT"
      - id: any
        env: {BRANCH: "${{ github.head_ref }}"}
        run: echo "branch=$BRANCH" >> "$GITHUB_OUTPUT"
  use:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ needs.build.outputs.branch }} # <- note whoever pushes
      - run: echo ${{ needs.build.outputs.either }} # <- warning title
      - run: echo ${{ needs.build.outputs.open }} # <- warning anyone
      - if: github.event.pull_request.merged && github.ref == 'refs/heads/main'
        run: echo ${{ github.head_ref }} # <- warning anyone
      - if: github.event.action == 'labeled' && github.event.label.name == 'safe'
        run: echo ${{ github.head_ref }} # <- warning anyone
      - if: contains(github.event.pull_request.labels.*.name, 'safe')
        run: echo ${{ github.head_ref }} # <- warning anyone
