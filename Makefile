BIN := .venv/bin
PYTHON ?= python3
READY := .venv/.ready
READY_DEV := .venv/.ready-dev

.PHONY: demo test test-quick lint engines installers bench pin

demo: $(READY)
	$(BIN)/python manage.py demo

test: $(READY_DEV)
	$(BIN)/pytest -q -n 3 --dist=worksteal
	$(BIN)/pytest -q -n 3 --dist=worksteal --stack=team

test-quick: $(READY_DEV)
	$(BIN)/pytest -q -n 2 --dist=worksteal -m quick

lint: $(READY_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --check
	$(BIN)/lint-imports
	DEVORCH_HOME=.venv/scratch $(BIN)/mypy
	DEVORCH_HOME=.venv/scratch $(BIN)/python manage.py makemigrations --check --dry-run

# Claude Code, Codex and OpenCode at the tested versions, where the tests look for them.
engines: $(READY)
	npm install --prefix .venv/engines --no-audit --no-fund --loglevel=error \
		$$($(BIN)/python -m agents.engines)

# More package managers and test runners, for the tests of `init` and of what `setup` may reach.
installers: $(READY_DEV)
	npm install --prefix .venv/installers --no-audit --no-fund --loglevel=error \
		pnpm@10 yarn@1 jest@30 jest-junit@17 mocha@12 vitest@4
	UV_TOOL_DIR=.venv/installers UV_TOOL_BIN_DIR=$(BIN) $(BIN)/uv tool install -q --python $(BIN)/python 'poetry>=2,<3'
	UV_TOOL_DIR=.venv/installers UV_TOOL_BIN_DIR=$(BIN) $(BIN)/uv tool install -q --python $(BIN)/python 'pdm[locked]>=2,<3'

bench: $(READY_DEV) .venv/baseline engines
	$(BIN)/python -m benchmarks

# The agent that devorch is measured against, apart because its dependencies clash with ours.
.venv/baseline:
	$(BIN)/uv venv -q --python $(BIN)/python $@
	$(BIN)/uv pip install -q --python $@ mini-swe-agent==2.4.6

# After a change to the dependencies in pyproject.toml.
pin:
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

$(READY_DEV): requirements-dev.txt $(READY)
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
