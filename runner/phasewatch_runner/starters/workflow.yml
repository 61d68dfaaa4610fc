name: phasewatch

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  measure:
    # A fork's code gets no token, and should not run on your own machines unreviewed.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: self-hosted # with a GPU, nsys and phasewatch installed
    steps:
      - uses: actions/checkout@v4
      # A failed case is part of the result, and the upload reports it.
      - run: phasewatch run --tag pr -o result.json || test -f result.json
      - run: phasewatch upload result.json
        env:
          PHASEWATCH_URL: ${{ vars.PHASEWATCH_URL }}
          PHASEWATCH_TOKEN: ${{ secrets.PHASEWATCH_TOKEN }}
