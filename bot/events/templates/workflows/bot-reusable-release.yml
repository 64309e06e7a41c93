<% import "parts.jinja" as parts %>
# The jobs that bot-release.yml calls. `bot init` writes this file: change its template instead.
name: Bot release jobs

on:
  workflow_call:
    inputs:
<< parts.inputs() >>
<< parts.checkout_inputs() >>
<< parts.app_key() >>
    outputs:
      files:
        description: The id of the artifact "dist", if a release was made.
        value: ${{ jobs.release.outputs.files }}

permissions: {}

jobs:
  promote:
    name: promote
    runs-on: ubuntu-latest
    timeout-minutes: 30
<< parts.permissions(parts.to_promote) >>
    steps:
<< parts.start(depth=0) >>
<< parts.app_token(parts.to_promote, "write") >>
      - run: bot promote
        env:
          GITHUB_TOKEN: << parts.token >>

  release:
    name: release
    runs-on: ubuntu-latest
    timeout-minutes: 55 # An App's token lasts an hour.
<< parts.permissions(parts.to_release) >>
    outputs:
      files: ${{ steps.files.outputs.artifact-id }}
    steps:
<< parts.start(depth=0, whole=true) >>
<< parts.app_token(parts.to_release, "write") >>
      - run: bot release ${VERSION:+--version "$VERSION"} --out "$RUNNER_TEMP/dist"
        env:
          VERSION: ${{ github.event.inputs.version }}
          GITHUB_TOKEN: << parts.token >>
      - id: files
        uses: << parts.pinned.upload >>
        with:
          name: dist
          path: ${{ runner.temp }}/dist
          if-no-files-found: ignore
          overwrite: true
