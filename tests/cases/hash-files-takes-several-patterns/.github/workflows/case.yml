on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - run: mkdir lib; printf a > lib/a.py; printf b > lib/b.py; printf z > z.lock
      - run: echo "${{ hashFiles('z.lock', 'lib/**/*.py', 'lib/a.py') }}" >> "$TRACE"
      - run: echo "braces [${{ hashFiles('{z.lock,lib/a.py}') }}]" >> "$TRACE"
