on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: |
          pip install .
          export PROXY=x # <- warning PROXY
      - run: |
          export USED_HERE=1
          make
      - run: |
          export STORED=1
          echo "STORED=$STORED" >> "$GITHUB_ENV"
      - run: |
          export DATA=/data # <- warning line 20 reads DATA
          export OWN=1
          make
      - run: for i in 1 2; do make; export AGAIN=1; done
      - run: train "$DATA" "$STORED" "$OWN"
        env: {OWN: 2}
      - run: export TAG=1; make # <- warning reads TAG
      - run: echo ${{ env.TAG }}
