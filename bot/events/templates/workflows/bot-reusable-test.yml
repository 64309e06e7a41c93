<% import "parts.jinja" as parts %>
<% set cold = "steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'" %>
# The jobs that bot-test.yml calls. `bot init` writes this file: change its template instead.
name: Bot test jobs

on:
  workflow_call:
    inputs:
<< parts.inputs() >>
<< parts.checkout_inputs() >>
    secrets:
<< parts.secret_lines() >>

permissions:
  contents: read

jobs:
  prepare:
    name: "<< helper_job >>" # By this name the bot knows that it is no test.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      cache: ${{ steps.plan.outputs.cache }}
      depth: ${{ steps.plan.outputs.depth }}
      builds_onnx: ${{ steps.plan.outputs.builds_onnx }}
<< parts.cache_settings() >>
    steps:
<< parts.start(whole=true) >>
      - id: plan
        run: bot event --plan
      - id: builds
        if: steps.plan.outputs.jobs != '[]'
<< parts.cache("restore", "pins-${{ steps.plan.outputs.cache }}", [""]) >>
<< parts.requirements(cold, exporter=none) >>
      - id: build
        name: Build the pinned ONNX once
        if: << cold >>
        run: bot test --install-only
        continue-on-error: true # The jobs then report why it does not build.
      - if: steps.build.outcome == 'success'
<< parts.cache("save", "pins-${{ steps.plan.outputs.cache }}") >>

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
<< parts.cache_settings() >>
    steps:
<< parts.start(depth="${{ needs.prepare.outputs.depth }}", whole=true) >>
<< parts.requirements("matrix.requirements", "needs.prepare.outputs", "matrix.exporter") >>
      - if: matrix.requirements
<< parts.cache("restore", "pins-${{ needs.prepare.outputs.cache }}", [""]) >>
      - name: Test
        run: |
<< parts.export_secrets() >>
          exec bot test --job "$JOB" ${SHARD:+--shard "$SHARD"} --out "$RUNNER_TEMP/results"
        env:
          JOB: ${{ matrix.job }}
          SHARD: ${{ matrix.shard }}
          << parts.given_secrets >>
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: << parts.pinned.upload >>
        with:
          name: results-${{ matrix.artifact }}-attempt-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
