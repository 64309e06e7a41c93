<% import "parts.jinja" as parts %>
# Runs the jobs of .github/bot.toml with the pinned ONNX. It has no secret.
name: << test_workflow >>

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: << [branch] | yaml >>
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
    name: << helper_job | yaml >> # By this name the bot knows that it is no test.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      cache: ${{ steps.plan.outputs.cache }}
    steps:
<< parts.start() >>
      - id: plan
        run: bot event --plan
      - id: builds
        if: steps.plan.outputs.jobs != '[]'
        uses: << parts.pinned.restore >>
<< parts.builds("steps.plan.outputs.cache") >>
      - if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        uses: ./.github/actions/bot-requirements
      - id: build
        name: Build the pinned ONNX once
        if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        run: bot test --install-only
        continue-on-error: true # The jobs then report why it does not build.
      - if: steps.build.outcome == 'success'
        uses: << parts.pinned.save >>
<< parts.builds("steps.plan.outputs.cache", or_older=false) >>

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
<< parts.start() >>
        with:
          exporter: ${{ matrix.exporter }}
      - if: matrix.requirements
        uses: ./.github/actions/bot-requirements
      - if: matrix.requirements
        uses: << parts.pinned.restore >>
<< parts.builds("needs.prepare.outputs.cache") >>
      - name: Test
        run: bot test --job "$JOB" ${SHARD:+--shard "$SHARD"} --out "$RUNNER_TEMP/results"
        env:
          JOB: ${{ matrix.job }}
          SHARD: ${{ matrix.shard }}
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: << parts.pinned.upload >>
        with:
          name: results-${{ matrix.artifact }}-attempt-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
