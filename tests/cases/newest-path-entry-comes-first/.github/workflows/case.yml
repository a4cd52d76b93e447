on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: |
          for name in one two; do
            mkdir $name
            printf '#!/bin/sh\necho %s\n' $name > $name/ls
            chmod +x $name/ls
            echo "$PWD/$name" >> "$GITHUB_PATH"
          done
      - run: ls >> "$TRACE"; echo "$PWD/one" >> "${{ github.path }}"
      - run: echo "$(ls) again" >> "$TRACE"
