# Names the upstream commit behind each new failure of an update. The bot starts this itself.
name: Bot bisect

on:
  workflow_dispatch:
    inputs:
      dependency:
        description: A dependency of .github/bot.toml.
        default: onnx
        required: true
      commit:
        description: The head commit of its update's pull request.
        required: true

permissions: {}

# Only the same request can replace one that waits.
concurrency:
  group: bot-bisect-${{ inputs.dependency }}-${{ inputs.commit }}

jobs:
  # It runs upstream's code, so it has no secret.
  bisect:
    name: bisect
    runs-on: ubuntu-latest
    timeout-minutes: 350
    permissions:
      contents: read
    env:
      BOT_CACHE_DIR: ${{ github.workspace }}/.bot-cache
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/bot-install
      - id: plan
        run: bot event --plan
      - if: steps.plan.outputs.exporter == 'true'
        uses: ./.github/actions/bot-install
        with:
          exporter: true
      - uses: ./.github/actions/bot-requirements
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-builds-${{ runner.arch }}-${{ steps.plan.outputs.cache }}
          restore-keys: bot-builds-${{ runner.arch }}-
      - run: bot bisect --dependency "$NAME" --commit "$COMMIT" --budget 240 --out "$RUNNER_TEMP/bisect/answer.json"
        env:
          NAME: ${{ inputs.dependency }}
          COMMIT: ${{ inputs.commit }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bisect
          path: ${{ runner.temp }}/bisect
          overwrite: true
          retention-days: 7

  # It holds the token, so it runs nobody's code and restores no cache.
  publish:
    name: publish
    needs: bisect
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: bisect
          path: ${{ runner.temp }}/bisect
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
      - run: bot bisect --publish "$RUNNER_TEMP/bisect/answer.json"
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
      - run: bot event
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
