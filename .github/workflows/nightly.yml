name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of an earlier night. Empty for a new one.

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    # The budget, and an hour for the tests that are under way when it ends.
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # The merged report decides whether the night failed.
      - continue-on-error: true
        env:
          SEED: ${{ inputs.seed || github.run_id }}
        run: >-
          ./toxw -e nightly -- --device bundled --seed "$SEED" --budget 4h
          --shard ${{ matrix.shard }}/${{ strategy.job-total }} --baseline .ci/baseline.csv
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: clproof-results
          if-no-files-found: error
          overwrite: true
          retention-days: 2

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/install
      - run: ./toxw -e lowest

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: pip install .
      # A lone artifact gets no folder of its own.
      - run: find shards -name results.jsonl -printf '%h\0' | xargs -0 clproof report --out clproof-results
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: clproof-results
          path: clproof-results
          overwrite: true
