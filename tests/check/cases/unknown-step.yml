on: push
jobs:
  a:
    runs-on: ubuntu-latest
    steps:
      - {id: server, run: serve, background: true}
      - wait: sever # <- error did you mean "server"
