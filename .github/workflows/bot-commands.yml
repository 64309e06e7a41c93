# Obeys /bot comments from people with write access. `/bot help` lists them.
name: Bot commands

on:
  # Safe for forks: only the default branch is checked out, and the text never reaches a shell.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]

permissions: {}

# A group keeps only one waiting run, so each comment has its own.
concurrency:
  group: bot-command-${{ github.event.comment.id }}

jobs:
  command:
    name: command
    # This only saves a runner. The bot reads the comment and checks its author.
    if: github.event.issue.pull_request && github.event.comment.user.type != 'Bot' && contains(github.event.comment.body, '/bot')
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
