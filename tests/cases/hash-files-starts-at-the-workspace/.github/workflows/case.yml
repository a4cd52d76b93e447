on: push
jobs:
  a:
    runs-on: ubuntu-latest
    defaults:
      run: {working-directory: sub}
    steps:
      - run: mkdir sub; echo top > lock; echo below > sub/lock
        working-directory: .
      - env:
          RELATIVE: ${{ hashFiles('./lock') }}
          ABSOLUTE: ${{ hashFiles(format('{0}/lock', github.workspace)) }}
          BELOW: ${{ hashFiles('sub/lock') }}
        run: |
          test -n "$RELATIVE"
          test "$RELATIVE" = "$ABSOLUTE"
          test "$RELATIVE" != "$BELOW"
          cat lock >> "$TRACE"
