# Judges a pull request when its runs finish, and then bisects, retreats or merges.
name: Bot triage

on:
  # Safe for forks: only the default branch is checked out, and nothing from the run is executed.
  workflow_run: # zizmor: ignore[dangerous-triggers]
    workflows: ["Bot test", "CI"]
    types: [completed]
  # For what no event announces, such as a review or a pin that has been stuck too long.
  schedule:
    - cron: "41 */6 * * *"
  workflow_dispatch:

permissions: {}

# Each run reads all of a commit's results, so a newer one can replace one that waits.
concurrency:
  group: bot-triage-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}-${{ github.event.workflow_run.head_sha }}

jobs:
  triage:
    name: triage
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: write # read results, run jobs again, start the bot's workflows
      checks: read # learn that a runner was lost
      contents: write # push and merge
      issues: write # reactions, and the issue on a stuck pin
      pull-requests: write # open, label and comment
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/bot-install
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
      - run: bot event
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
