name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        script: [test, 'test:slow']
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-python@v6
        with:
          python-version: '3.11'
      - uses: actions/setup-go@v6
        with:
          go-version: '1.26'
          cache: false
      - name: Keep the LiveKit server between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/livekit-client-reliable
          key: server-${{ runner.os }}-${{ hashFiles('src/test/bed/findServer.ts') }}
      - run: npm run ${{ matrix.script }}
