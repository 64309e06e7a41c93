# The jobs that bot-test.yml calls. `bot init` writes this file: change its template instead.
name: Bot test jobs

on:
  workflow_call:
    inputs:
      python:
        description: The Python of the bot and of the jobs, 3.11 or newer.
        type: string
        required: true
      source:
        description: Where pip finds the bot. Empty is the commit that .github/workflows/bot.yml calls.
        type: string
        default: ""
      submodules:
        description: As for actions/checkout. With "false" the bot still fetches public ones for jobs.
        type: string
        default: recursive
      lfs:
        description: Fetch Git LFS files.
        type: boolean
        default: true
    secrets:
      env:
        description: Lines of NAME=value, for the commands that list those names in `pass_env`.

permissions:
  contents: read

jobs:
  prepare:
    name: "bot: prepare" # By this name the bot knows that it is no test.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      cache: ${{ steps.plan.outputs.cache }}
      depth: ${{ steps.plan.outputs.depth }}
      builds_onnx: ${{ steps.plan.outputs.builds_onnx }}
    env:
      BOT_CACHE_DIR: ${{ github.workspace }}/.bot-cache
      BOT_CACHE_LIMIT_MB: 1500 # of the 10 GB that a repository has for all its caches
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: ${{ inputs.submodules }}
          lfs: ${{ inputs.lfs }}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ inputs.python }}
      - name: Install the bot from its lock
        env:
          SOURCE: ${{ inputs.source }}
          BUILDERS: hatchling==1.33.0 packaging==26.4 pathspec==1.1.1 pluggy==1.7.0 tomlkit==0.15.3 trove-classifiers==2026.9.21.13
        # The path gains one folder, which holds nothing but `bot`.
        run: | # zizmor: ignore[github-env]
          home="$RUNNER_TEMP/onnx-sync-bot"
          if [ -z "$SOURCE" ]; then
            call='s|^[^#]*uses:[^[:alnum:]]*([^/]+/[^/]+)/\.github/workflows/bot-reusable-chores\.yml(@[[:alnum:]./_-]+).*|\1.git\2|p'
            called=$(sed -En "$call" .github/workflows/bot.yml)
            SOURCE="git+$GITHUB_SERVER_URL/${called:?Set source in the workflows of the bot}"
          fi
          python -I -m venv "$home"
          export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
          echo "$BUILDERS" | tr ' ' '\n' > "$home/builders.txt"
          PIP_CONSTRAINT="$home/builders.txt" PIP_BUILD_CONSTRAINT="$home/builders.txt" \
            "$home/bin/pip" wheel --no-deps --wheel-dir "$home/wheel" "$SOURCE"
          "$home/bin/python" -I -m zipfile --extract "$home"/wheel/*.whl "$home/unpacked"
          "$home/bin/pip" install --constraint "$home/unpacked/bot/constraints.txt" "$home"/wheel/*.whl
          mkdir -p "$home/path"
          ln -sf "$home/bin/bot" "$home/path/bot"
          echo "$home/path" >> "$GITHUB_PATH"
      - id: plan
        run: bot event --plan
      - id: builds
        if: steps.plan.outputs.jobs != '[]'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/bisects
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-${{ runner.os }}-${{ runner.arch }}-pins-${{ steps.plan.outputs.cache }}
          restore-keys: |
            bot-${{ runner.os }}-${{ runner.arch }}-
      - name: Install the build tools
        if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true' && steps.plan.outputs.builds_onnx == 'true' && runner.environment == 'github-hosted'
        run: sudo apt-get update -q && sudo apt-get install -qy ccache protobuf-compiler libprotobuf-dev
        continue-on-error: true # They only make the build faster.
      - if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true' && hashFiles('.github/actions/bot-requirements/action.yml') != ''
        uses: ./.github/actions/bot-requirements
      - name: Install the project's requirements
        id: requirements
        if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        run: bot event --setup
      - id: build
        name: Build the pinned ONNX once
        if: steps.plan.outputs.jobs != '[]' && steps.builds.outputs.cache-hit != 'true'
        run: bot test --install-only
        continue-on-error: true # The jobs then report why it does not build.
      - if: steps.build.outcome == 'success'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/bisects
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-${{ runner.os }}-${{ runner.arch }}-pins-${{ steps.plan.outputs.cache }}

  job:
    name: ${{ matrix.name }}
    needs: prepare
    if: needs.prepare.outputs.jobs != '[]'
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.prepare.outputs.jobs) }}
    env:
      BOT_CACHE_DIR: ${{ github.workspace }}/.bot-cache
      BOT_CACHE_LIMIT_MB: 1500 # of the 10 GB that a repository has for all its caches
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: ${{ needs.prepare.outputs.depth }}
          submodules: ${{ inputs.submodules }}
          lfs: ${{ inputs.lfs }}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ inputs.python }}
      - name: Install the bot from its lock
        env:
          SOURCE: ${{ inputs.source }}
          BUILDERS: hatchling==1.33.0 packaging==26.4 pathspec==1.1.1 pluggy==1.7.0 tomlkit==0.15.3 trove-classifiers==2026.9.21.13
        # The path gains one folder, which holds nothing but `bot`.
        run: | # zizmor: ignore[github-env]
          home="$RUNNER_TEMP/onnx-sync-bot"
          if [ -z "$SOURCE" ]; then
            call='s|^[^#]*uses:[^[:alnum:]]*([^/]+/[^/]+)/\.github/workflows/bot-reusable-chores\.yml(@[[:alnum:]./_-]+).*|\1.git\2|p'
            called=$(sed -En "$call" .github/workflows/bot.yml)
            SOURCE="git+$GITHUB_SERVER_URL/${called:?Set source in the workflows of the bot}"
          fi
          python -I -m venv "$home"
          export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
          echo "$BUILDERS" | tr ' ' '\n' > "$home/builders.txt"
          PIP_CONSTRAINT="$home/builders.txt" PIP_BUILD_CONSTRAINT="$home/builders.txt" \
            "$home/bin/pip" wheel --no-deps --wheel-dir "$home/wheel" "$SOURCE"
          "$home/bin/python" -I -m zipfile --extract "$home"/wheel/*.whl "$home/unpacked"
          "$home/bin/pip" install --constraint "$home/unpacked/bot/constraints.txt" "$home"/wheel/*.whl
          mkdir -p "$home/path"
          ln -sf "$home/bin/bot" "$home/path/bot"
          echo "$home/path" >> "$GITHUB_PATH"
      - name: Install the build tools
        if: matrix.requirements && needs.prepare.outputs.builds_onnx == 'true' && runner.environment == 'github-hosted'
        run: sudo apt-get update -q && sudo apt-get install -qy ccache protobuf-compiler libprotobuf-dev
        continue-on-error: true # They only make the build faster.
      - name: Install the op matrix
        if: matrix.requirements && matrix.exporter
        run: |
          wheels=("$RUNNER_TEMP"/onnx-sync-bot/wheel/*.whl)
          "$RUNNER_TEMP/onnx-sync-bot/bin/pip" install --quiet "${wheels[0]}[exporter]"
      - if: matrix.requirements && hashFiles('.github/actions/bot-requirements/action.yml') != ''
        uses: ./.github/actions/bot-requirements
      - name: Install the project's requirements
        id: requirements
        if: matrix.requirements
        run: bot event --setup
      - if: matrix.requirements
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .bot-cache/bisects
            .bot-cache/builds
            .bot-cache/compiler
            .bot-cache/packages
            .bot-cache/wheels
          key: bot-${{ runner.os }}-${{ runner.arch }}-pins-${{ needs.prepare.outputs.cache }}
          restore-keys: |
            bot-${{ runner.os }}-${{ runner.arch }}-
      - name: Test
        run: |
          while IFS= read -r line; do
            if [ -n "${line#*=}" ]; then export "${line?}"; fi
          done < <(echo "$PASSED_SECRETS")
          unset PASSED_SECRETS
          exec bot test --job "$JOB" ${SHARD:+--shard "$SHARD"} --out "$RUNNER_TEMP/results"
        env:
          JOB: ${{ matrix.job }}
          SHARD: ${{ matrix.shard }}
          PASSED_SECRETS: ${{ secrets.env }} # zizmor: ignore[secrets-outside-env]
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ matrix.artifact }}-attempt-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
