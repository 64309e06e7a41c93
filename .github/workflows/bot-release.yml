# onnx-sync-bot: advances viable/strict, keeps a release pull request, and publishes it once merged.
name: Bot release

on:
  # Safe for forks: only the default branch is checked out, and nothing from the run is executed.
  workflow_run: # zizmor: ignore[dangerous-triggers]
    workflows: ["Bot test", "CI"]
    types: [completed]
    branches: ["main"]
  # The end of a run that GITHUB_TOKEN started may announce nothing.
  schedule:
    - cron: "11 */6 * * *"
  workflow_dispatch:
    inputs:
      version:
        description: Such as 2.0.0 or 1.4.0rc1. Empty lets the changes decide.

permissions: {}

# A run that waits is replaced only by one that does the same.
concurrency:
  group: bot-release-${{ inputs.version }}

jobs:
  bot:
    name: bot
    uses: ./.github/workflows/bot-reusable-release.yml
    with:
      source: "."
      python: "3.11"
    permissions:
      actions: read # see which commits are green
      checks: read # see other services' results
      contents: write # push viable/strict, the release branch and tags
      statuses: read # see other services' results
      pull-requests: write # the release pull request
    secrets:
      app-private-key: ${{ secrets.BOT_APP_PRIVATE_KEY }}

  # PyPI does not trust a reusable workflow, so this job is here.
  pypi:
    name: pypi
    needs: bot
    if: vars.BOT_PUBLISH_TO_PYPI == 'true' && needs.bot.outputs.files != ''
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: pypi
    permissions:
      id-token: write # trusted publishing
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
        with:
          skip-existing: true
