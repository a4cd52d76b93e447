on: [pull_request_target, issue_comment]
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }} # <- warning pull_request_target
      - run: gh pr checkout "$NUMBER" # <- warning
  aside:
    runs-on: ubuntu-latest
    steps:
      - {uses: actions/checkout@v5, with: {ref: "${{ github.head_ref }}", path: read}}
      - {uses: actions/checkout@v5, with: {ref: "${{ github.head_ref }}", path: built}} # <- warning
      - run: diff -r . read && pip install -e ./built
  members:
    if: github.event_name == 'issue_comment' && github.event.comment.author_association == 'MEMBER'
    runs-on: ubuntu-latest
    steps:
      - run: gh pr checkout "$NUMBER"
