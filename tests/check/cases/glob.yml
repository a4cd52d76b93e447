on:
  push:
    branches:
      - release/**
      - ^main$ # <- warning not a regular expression
      - refs/heads/main # <- warning
    tags:
      - v[0-9]+.[0-9]+
      - app-\w+-\d+ # <- note does not document \w
      - v1\.0 # <- note
      - v1\+dev
      - v[9-0] # <- error
    paths:
      - .github/**
      - "!docs/**"
      - ./src/** # <- warning
      - docs/ # <- warning docs/**
      - "**.{js,ts}" # <- warning do not expand
      - "{{cookiecutter.name}}/**"
  pull_request:
    paths: ["!docs/**"] # <- warning only excludes
jobs: {a: {runs-on: ubuntu-latest, steps: [run: echo]}}
