<% import "parts.jinja" as parts %>
name: Install the bot
description: Sets Python up, and puts `bot` on the path in an environment of its own.

inputs:
  source:
    description: Where pip finds onnx-sync-bot. A git URL at a commit, a wheel's URL, or a path.
    default: << source | yaml >>
  python:
    description: The Python of the bot and of the jobs, 3.11 or newer.
    default: << python | yaml >>
  exporter:
    description: Also install torch and onnxruntime, for the bundled op matrix.
    default: "false"

runs:
  using: composite
  steps:
    - uses: << parts.pinned.python >>
      with:
        python-version: ${{ inputs.python }}
    - shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        EXTRA: ${{ inputs.exporter == 'true' && '[exporter]' || '' }}
      # The path gains one folder, which holds nothing but `bot`.
      run: | # zizmor: ignore[github-env]
        case "$SOURCE" in
          "") echo "::error::Set source in .github/actions/bot-install/action.yml."; exit 1 ;;
          *://*) requirement="onnx-sync-bot$EXTRA @ $SOURCE" ;;
          *) requirement="$SOURCE$EXTRA" ;;
        esac
        home="$RUNNER_TEMP/onnx-sync-bot"
        python -I -m venv "$home"
        "$home/bin/pip" install --quiet --disable-pip-version-check "$requirement"
        mkdir -p "$home/path"
        ln -sf "$home/bin/bot" "$home/path/bot"
        echo "$home/path" >> "$GITHUB_PATH"
