<% import "parts.jinja" as parts %>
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
<< parts.start(history=true) >>
      - id: plan
        run: bot event --plan
      - if: steps.plan.outputs.exporter == 'true'
        uses: ./.github/actions/bot-install
        with:
          exporter: true
      - uses: ./.github/actions/bot-requirements
      - uses: << parts.pinned.restore >>
<< parts.builds("steps.plan.outputs.cache") >>
      - run: bot bisect --dependency "$NAME" --commit "$COMMIT" --budget 240 --out "$RUNNER_TEMP/bisect/answer.json"
        env:
          NAME: ${{ inputs.dependency }}
          COMMIT: ${{ inputs.commit }}
      - uses: << parts.pinned.upload >>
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
<< parts.permissions(parts.to_answer) >>
    steps:
<< parts.start() >>
      - uses: << parts.pinned.download >>
        with:
          name: bisect
          path: ${{ runner.temp }}/bisect
<< parts.app_token(parts.to_answer) >>
      - run: bot bisect --publish "$RUNNER_TEMP/bisect/answer.json"
        env:
          GITHUB_TOKEN: << parts.token >>
<< parts.answer() >>
