# Moves each pin to upstream's newest, and keeps one pull request for it current.
name: Bot bump

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:
    inputs:
      dependency:
        description: A dependency of .github/bot.toml. Empty is all of them.
      to:
        description: A commit, tag or version. Empty is the newest.
      blocked_by:
        description: For a retreat, the upstream commits in the way.
      refresh:
        description: Make the update again on today's base, and end a retreat.
        type: boolean

permissions: {}

# Only the same request can replace one that waits.
concurrency:
  group: bot-bump-${{ inputs.dependency }}-${{ inputs.to }}-${{ inputs.refresh }}

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      dependencies: ${{ steps.plan.outputs.dependencies }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/bot-install
      - id: plan
        run: bot event --plan

  # It may run upstream's code, so it has no secret.
  prepare:
    name: prepare ${{ matrix.name }}
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.dependencies) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/bot-install
      - if: matrix.requirements
        uses: ./.github/actions/bot-requirements
      - name: Move the pin
        env:
          NAME: ${{ matrix.name }}
          TO: ${{ inputs.to }}
          BLOCKED_BY: ${{ inputs.blocked_by }}
          REFRESH: ${{ inputs.refresh }}
        run: |
          options=(--no-test --prepare "$RUNNER_TEMP/bump" ${TO:+--to "$TO"})
          for commit in $BLOCKED_BY; do options+=(--blocked-by "$commit"); done
          if [ "$REFRESH" = true ]; then options+=(--refresh); fi
          bot bump "$NAME" "${options[@]}"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bump-${{ matrix.name }}
          path: ${{ runner.temp }}/bump
          overwrite: true
          retention-days: 7

  # It holds the token, so it runs nobody's code and restores no cache.
  publish:
    name: publish ${{ matrix.name }}
    needs: [plan, prepare]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: write # read results, run jobs again, start the bot's workflows
      checks: read # learn that a runner was lost
      contents: write # push and merge
      issues: write # reactions, and the issue on a stuck pin
      pull-requests: write # open, label and comment
      statuses: write # the verdict
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.dependencies) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/bot-install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: bump-${{ matrix.name }}
          path: ${{ runner.temp }}/bump
      - id: app
        if: vars.BOT_APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.BOT_APP_CLIENT_ID }}
          # An environment would record a deployment for every comment and test run.
          private-key: ${{ secrets.BOT_APP_PRIVATE_KEY }} # zizmor: ignore[secrets-outside-env]
          permission-actions: write
          permission-checks: read
          permission-contents: write
          permission-issues: write
          permission-pull-requests: write
          permission-statuses: write
      - run: bot bump "$NAME" --publish "$RUNNER_TEMP/bump"
        env:
          NAME: ${{ matrix.name }}
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
      - run: bot event
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
