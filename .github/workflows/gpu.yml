name: GPU

# Needs a self-hosted Linux runner with the label `gpu`, and the repository variable GPU_RUNNER=true.
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Accept this run's timings as the baseline
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  gpu:
    # Specs can run Python, so a fork's pull request never reaches our own hardware.
    if: >-
      vars.GPU_RUNNER == 'true' &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Restore this runner's baseline
        id: baseline
        if: ${{ !inputs.new_baseline }}
        uses: actions/cache/restore@v4
        with:
          path: reports/baseline.json
          key: baseline-${{ runner.name }}-${{ github.run_id }}
          restore-keys: baseline-${{ runner.name }}-
      - run: make test-gpu ARGS=--junitxml=reports/tests.xml
      - run: make ci-gpu
        if: ${{ !cancelled() }}
      # Saved only when there was none: a baseline that followed main would let small slowdowns add up.
      - name: Keep a first baseline
        if: github.ref == 'refs/heads/main' && steps.baseline.outputs.cache-matched-key == ''
        uses: actions/cache/save@v4
        with:
          path: reports/baseline.json
          key: baseline-${{ runner.name }}-${{ github.run_id }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-reports
          path: reports/
