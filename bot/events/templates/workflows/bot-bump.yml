<% import "parts.jinja" as parts %>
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
<< parts.start() >>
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
<< parts.start(history=true) >>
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
      - uses: << parts.pinned.upload >>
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
<< parts.permissions(parts.to_answer) >>
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.dependencies) }}
    steps:
<< parts.start(history=true) >>
      - uses: << parts.pinned.download >>
        with:
          name: bump-${{ matrix.name }}
          path: ${{ runner.temp }}/bump
<< parts.app_token(parts.to_answer) >>
      - run: bot bump "$NAME" --publish "$RUNNER_TEMP/bump"
        env:
          NAME: ${{ matrix.name }}
          GITHUB_TOKEN: << parts.token >>
<< parts.answer() >>
