# Runs the jobs of .github/bot.toml with the pinned ONNX. It has no secret.
name: Bot test

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: ["main"]
  merge_group:
  workflow_dispatch:

permissions:
  contents: read

# A new commit cancels a pull request's run. A label only adds jobs, and so cancels none.
concurrency:
  group: bot-test-${{ github.event.pull_request.number || github.run_id }}-${{ github.event.label.name }}
  cancel-in-progress: true

env:
  BOT_CACHE_DIR: ${{ github.workspace }}/.bot-cache

jobs:
  prepare:
    name: "bot: prepare" # By this name the bot knows that it is no test.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      cache: ${{ steps.plan.outputs.cache }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/bot-install
      - id: plan
        run: bot event --plan
      - id: builds
        if: steps.plan.outputs.jobs != '[]'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-builds-${{ runner.arch }}-${{ steps.plan.outputs.cache }}
          restore-keys: bot-builds-${{ runner.arch }}-
      - if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        uses: ./.github/actions/bot-requirements
      - id: build
        name: Build the pinned ONNX once
        if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        run: bot test --install-only
        continue-on-error: true # The jobs then report why it does not build.
      - if: steps.build.outcome == 'success'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-builds-${{ runner.arch }}-${{ steps.plan.outputs.cache }}

  job:
    name: ${{ matrix.name }}
    needs: prepare
    if: needs.prepare.outputs.jobs != '[]'
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.prepare.outputs.jobs) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/bot-install
        with:
          exporter: ${{ matrix.exporter }}
      - if: matrix.requirements
        uses: ./.github/actions/bot-requirements
      - if: matrix.requirements
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-builds-${{ runner.arch }}-${{ needs.prepare.outputs.cache }}
          restore-keys: bot-builds-${{ runner.arch }}-
      - name: Test
        run: bot test --job "$JOB" ${SHARD:+--shard "$SHARD"} --out "$RUNNER_TEMP/results"
        env:
          JOB: ${{ matrix.job }}
          SHARD: ${{ matrix.shard }}
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ matrix.artifact }}-attempt-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
