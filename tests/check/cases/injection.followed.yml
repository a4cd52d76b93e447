on:
  workflow_run: {workflows: [Tests], types: [completed]}
jobs:
  any:
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ github.event.workflow_run.head_branch }} # <- warning anyone
      - if: github.event.workflow_run.event == 'pull_request_target'
        run: echo ${{ github.event.workflow_run.head_branch }} # <- warning anyone
  pushed:
    if: github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ github.event.workflow_run.head_branch }} # <- note whoever pushes
      - run: echo ${{ github.event.workflow_run.head_commit.message }} # <- warning anyone
