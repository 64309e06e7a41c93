<% import "parts.jinja" as parts %>
<% set to_promote = {
  "actions": ("read", "see which commits are green"),
  "contents": ("write", "push"),
  "statuses": ("read", "see other services' results"),
} %>
<% set to_release = dict(to_promote, **{"pull-requests": ("write", "the release pull request")}) %>
<% set app_only = {"workflows": ("write", "")} %>
# Advances viable/strict, keeps the release pull request current, and publishes it once merged.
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

# Only the same request can replace one that waits.
concurrency:
  group: bot-release-${{ inputs.version }}

jobs:
  promote:
    name: promote
    runs-on: ubuntu-latest
    timeout-minutes: 30
<< parts.permissions(to_promote) >>
    steps:
<< parts.start(history=true) >>
<< parts.app_token(dict(to_promote, **app_only)) >>
      - run: bot promote
        env:
          GITHUB_TOKEN: << parts.token >>

  release:
    name: release
    runs-on: ubuntu-latest
    timeout-minutes: 55 # An App's token lasts an hour.
<< parts.permissions(to_release) >>
    outputs:
      files: ${{ steps.files.outputs.artifact-id }}
    steps:
<< parts.start(history=true) >>
<< parts.app_token(dict(to_release, **app_only)) >>
      - run: bot release ${VERSION:+--version "$VERSION"} --out "$RUNNER_TEMP/dist"
        env:
          VERSION: ${{ inputs.version }}
          GITHUB_TOKEN: << parts.token >>
      - id: files
        uses: << parts.pinned.upload >>
        with:
          name: dist
          path: ${{ runner.temp }}/dist
          if-no-files-found: ignore
          overwrite: true

  pypi:
    name: pypi
    needs: release
    if: vars.BOT_PUBLISH_TO_PYPI == 'true' && needs.release.outputs.files != ''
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
