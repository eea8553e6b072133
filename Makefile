# `make run` and `make test` set up .venv themselves. They need Python 3.11 to 3.13, and git.

SUPPORTED = -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
INTEL_MAC = -c 'import platform as p; exit((p.system(), p.machine()) != ("Darwin", "x86_64"))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p $(SUPPORTED) 2>/dev/null && echo $$p && break; done)
BIN = .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PYTEST = $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -r fEs

.PHONY: run test test-slow check docs reference benchmarks pins

run: .venv/installed
	@$(BIN)/roadsentry run
	@echo; echo "Sample incidents, in a simulated recording that training has partly seen:"
	@$(BIN)/roadsentry detect simulated-can data/raw/simulated-can/files/*RPM*

test: .venv/installed
	$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --nitpicky --fresh-env \
		--conf-dir docs/tools --doctree-dir .cache/doctrees . site
	@echo "The manual is site/index.html"

reference: .venv/installed
	$(BIN)/python docs/tools/reference.py

benchmarks: .venv/installed
	$(INSTALL) --constraints requirements.txt --group benchmarks
	$(BIN)/python -m benchmarks $(ONLY)

pins: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt

.venv/installed: requirements.txt pyproject.toml
	@test -n "$(PYTHON)" && $(PYTHON) $(SUPPORTED) \
		|| { echo "Install Python 3.11, 3.12 or 3.13, or set PYTHON to one of them."; exit 1; }
	@! $(PYTHON) $(INTEL_MAC) \
		|| { echo "TensorFlow has no wheels for Intel Macs. Use the image in infra/."; exit 1; }
	@echo "Installing the pinned packages into .venv (about 3 GB)"
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	@$(INSTALL) --requirements requirements.txt --editable .
	@$(BIN)/python -c 'import lightgbm' 2>/dev/null || { echo "LightGBM needs OpenMP. Install it" \
		"with 'brew install libomp' or 'apt install libgomp1', and run make again."; exit 1; }
	@$(BIN)/python -m compileall -q src
	@$(BIN)/roadsentry compile
	@touch $@
