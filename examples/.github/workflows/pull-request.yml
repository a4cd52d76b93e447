# A team's routine for pull requests, run by roost serve. Its scripts suit GitHub and Gitea alike.
name: Pull request

on:
  pull_request:
    types: [opened, reopened, synchronize, ready_for_review]

permissions:
  contents: read

jobs:
  cancel-older:
    name: Cancel older runs
    if: github.event.pull_request.draft == false
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write
    steps:
      - uses: styfle/cancel-workflow-action@0.12.1

  reviewers:
    name: Request reviewers
    # A fork's job has no token to do this with.
    if: >-
      github.event.pull_request.draft == false &&
      github.event.pull_request.head.repo.full_name == github.repository &&
      toJSON(github.event.pull_request.requested_reviewers) == '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - name: Ask the people in .github/scripts/forge/reviewers.txt
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: python3 .github/scripts/forge/request_reviewers.py

  build:
    name: Build and test
    needs: [cancel-older, reviewers]
    if: ${{ !cancelled() && github.event.pull_request.draft == false }}
    # Roost runs a fork's job only once a maintainer has approved it, and only in a container.
    runs-on: [self-hosted, gpu] # roost: ignore[untrusted-runner]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - name: Train and test each model
        shell: bash
        run: |
          for folder in models/*/; do
            (cd "$folder" && bash test_ci.sh) | sed -u 's/^/- /' | tee -a "$GITHUB_STEP_SUMMARY"
          done

  format:
    name: Propose formatting fixes
    needs: build
    if: >-
      !cancelled() && needs.build.result == 'success' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      # Put your own formatter here.
      - name: Strip trailing white space
        run: git ls-files -z '*.py' | xargs -0 sed -i 's/[ \t]*$//'
      - name: Open a pull request with the changes
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: python3 .github/scripts/forge/propose_changes.py
