# Advances viable/strict, keeps the release pull request current, and publishes it once merged.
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

# Only the same request can replace one that waits.
concurrency:
  group: bot-release-${{ inputs.version }}

jobs:
  promote:
    name: promote
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # see which commits are green
      contents: write # push
      statuses: read # see other services' results
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/bot-install
      - id: app
        if: vars.BOT_APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.BOT_APP_CLIENT_ID }}
          # An environment would record a deployment for every comment and test run.
          private-key: ${{ secrets.BOT_APP_PRIVATE_KEY }} # zizmor: ignore[secrets-outside-env]
          permission-actions: read
          permission-contents: write
          permission-statuses: read
          permission-workflows: write
      - run: bot promote
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}

  release:
    name: release
    runs-on: ubuntu-latest
    timeout-minutes: 55 # An App's token lasts an hour.
    permissions:
      actions: read # see which commits are green
      contents: write # push
      statuses: read # see other services' results
      pull-requests: write # the release pull request
    outputs:
      files: ${{ steps.files.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/bot-install
      - id: app
        if: vars.BOT_APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.BOT_APP_CLIENT_ID }}
          # An environment would record a deployment for every comment and test run.
          private-key: ${{ secrets.BOT_APP_PRIVATE_KEY }} # zizmor: ignore[secrets-outside-env]
          permission-actions: read
          permission-contents: write
          permission-statuses: read
          permission-pull-requests: write
          permission-workflows: write
      - run: bot release ${VERSION:+--version "$VERSION"} --out "$RUNNER_TEMP/dist"
        env:
          VERSION: ${{ inputs.version }}
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
      - id: files
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
        with:
          skip-existing: true
