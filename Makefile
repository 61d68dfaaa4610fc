# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test stress format benchmarks

demo: .venv/demo.installed
	@$(BIN)/python -m tools.demo

test: .venv/dev.installed
	@$(BIN)/python -m tools.get_nsys
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

stress: .venv/dev.installed
	$(BIN)/pytest tests/stress

format: .venv/dev.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

benchmarks: .venv/dev.installed
	@$(BIN)/python -m tools.get_nsys
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.comparing
	$(BIN)/python -m benchmarks.running
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.serving

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "phasewatch needs Python 3.11 or later: make PYTHON=/path/to/it")'
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
