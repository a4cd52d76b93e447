on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: source activate torch # <- warning line 7
      - run: make test
  b:
    runs-on: ubuntu-latest
    steps:
      - run: . .venv/bin/activate && pip install . # <- warning line 13
      - run: . .venv/bin/activate && pytest
      - run: python -m pytest
  c:
    runs-on: ubuntu-latest
    steps:
      - run: conda activate docs && make html
      - run: conda activate torch && python -V # <- warning
      - run: python train.py
  kept:
    runs-on: ubuntu-latest
    steps:
      - run: . .venv/bin/activate && pip install . && echo "PATH=$PATH" >> "$GITHUB_ENV"
      - run: pytest
