PYTHON ?= python3
MAMBA ?= micromamba
REPO ?=
UPSTREAM ?=

export PATH := $(CURDIR)/.venv/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE
FROM_UPSTREAM = $(if $(UPSTREAM),--upstream "$(or $(realpath $(UPSTREAM)),$(UPSTREAM))")
BUMP = bump-onnx --local $(FROM_UPSTREAM)

.PHONY: test lint lint-workflows tools run benchmarks picture lock

test: lint
	.venv/bin/python -m pytest -q -n auto --dist worksteal

lint: .venv/installed lint-workflows
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

lint-workflows:
ifeq ($(wildcard .tools/installed),)
	@echo 'Skipping actionlint and zizmor: `make tools` installs them.'
else
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck
	.tools/bin/zizmor --quiet --offline --persona auditor .github
endif

tools: .tools/installed

.tools/installed: .ci/tools.txt
	rm -rf .tools
	$(MAMBA) create -q -y -p "$(CURDIR)/.tools" --override-channels -c conda-forge --file $<
	touch $@

run: .venv/installed
ifeq ($(REPO),)
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cp -R examples/model-tools "$$scratch"; cd "$$scratch/model-tools"; \
	git init -q -b main; git add .; \
	git -c user.name=example -c user.email=example@example.com commit -q --no-gpg-sign -m Start; \
	bot $(BUMP)
else
	@# The project's jobs need its own Python, so ours goes last on the path.
	@PATH="$${PATH#*:}:$(CURDIR)/.venv/bin" .venv/bin/bot -C "$(REPO)" $(BUMP)
endif

benchmarks: .venv/installed
	.venv/bin/python -m benchmarks "$(UPSTREAM)"

picture: .venv/installed
	.venv/bin/python -m benchmarks.picture $(FROM_UPSTREAM)

# The newest of everything but torch, whose version is changed by hand.
lock:
	$(PYTHON) -m venv --clear .tools/lock
	.tools/lock/bin/python -m pip install -q --no-compile "$$(grep ^torch== constraints.txt)" -e ".[exporter,dev]"
	.tools/lock/bin/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
	rm -rf .tools/lock

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install -q -c constraints.txt -e ".[exporter,dev]"
	touch $@
