name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: The time limit on each machine, up to 5h
        default: 1h
      seed:
        description: The seed of an earlier run, to repeat it

permissions:
  contents: read

jobs:
  nightly:
    # Set the repository variable once GPU runners exist; without them a scheduled job would wait all day.
    if: github.event_name != 'schedule' || vars.GPU_RUNNERS == 'true'
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 330
    env:
      TIME: ${{ inputs.time || '1h' }}
      # Fresh every night, and the same on every machine, so that the shards are disjoint.
      SEED: ${{ inputs.seed || github.run_id }}
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: ci/nightly --time "$TIME" --seed "$SEED" --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly-${{ matrix.shard }}
          path: nightly-results

  mutation:
    name: Generated mutants, on the host
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      SEED: ${{ inputs.seed || github.run_id }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: ci/mutation --seed "$SEED" --survivors survivors
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: survivors
          path: survivors
