PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench accuracy registers chaos local-llm

demo: .venv/.installed
	@$(BIN)/voicedrift demo

test: lint
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python docs/make_reference.py > docs/reference.md

bench: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/.installed
	$(BIN)/python -m benchmarks.accuracy $(SETS)

registers: .venv/.installed-dev
	$(BIN)/python -m training.registers $(ARGS)

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.chaos.storm
	$(BIN)/python -m tests.chaos.storm --embedded --rounds 3 --replies 10000

local-llm: LLM ?= HuggingFaceTB/SmolLM2-360M-Instruct
local-llm: .venv/.installed
	$(BIN)/python benchmarks/recovery.py --local $(LLM) --build $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
