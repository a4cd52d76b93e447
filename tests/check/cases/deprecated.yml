on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: |
          # echo "::set-output name=a::b"
          echo "::set-output name=a::b" # <- warning GITHUB_OUTPUT
          echo "::add-path::/opt/bin" # <- warning switched off
          echo "::group::a"
