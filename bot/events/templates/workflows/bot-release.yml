<% import "parts.jinja" as parts %>
# onnx-sync-bot: advances viable/strict, keeps a release pull request, and publishes it once merged.
name: Bot release

on:
<< parts.after_tests(watched) >>
    branches: << [branch] | yaml >>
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
<< parts.call("bot-reusable-release.yml", home, source, python) >>
<< parts.permissions(parts.to_release) >>
<< parts.pass_app_key() >>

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
      - uses: << parts.pinned.download >>
        with:
          name: dist
          path: dist
      - uses: << parts.pinned.pypi >>
        with:
          skip-existing: true
