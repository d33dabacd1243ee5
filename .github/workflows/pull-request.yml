name: Pull request

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      gpu:
        description: Also run the GPU job
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  host:
    name: Build, test and lint without a GPU
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 45
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Let Git use the runner's checkout inside the container
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install micromamba, with which ci/setup gets actionlint
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: host-results
          path: |
            build*/results
            build*/thinmm-failures

  gpu:
    name: GPU tests and the gate
    # The job runs the pull request's code on our own machine. So it runs when a maintainer adds the label, and not
    # for what is pushed afterwards.
    if: inputs.gpu || (github.event.action == 'labeled' && github.event.label.name == 'gpu')
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 45
    env:
      THINMM_REQUIRE_GPU: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: ci/test
      - run: ci/gate --device cuda --junit report/gate.xml --html report/gate.html --markdown report/gate.md
      - name: Show the gate's report
        if: ${{ !cancelled() && hashFiles('report/gate.md') != '' }}
        run: cat report/gate.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-results
          path: |
            report
            thinmm-failures
            build/results
            build/thinmm-failures
