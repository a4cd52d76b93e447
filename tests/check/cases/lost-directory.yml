on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: mkdir build && cd build # <- warning working-directory: build
      - run: cmake ..
      - run: cd docs && make
      - run: cd docs; make; cd ..
      - run: make
      - run: cd scripts && ls # <- warning
      - run: python train.py
