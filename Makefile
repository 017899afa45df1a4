PYTHON ?= python3
BIN := .venv/bin
# Test processes. Tests often wait, so one more than the cores is quickest.
JOBS ?= 3
PYTHONS := 3.11 3.12 3.13 3.14
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
RESOLVE := $(BIN)/uv pip compile --quiet --only-binary :all: pyproject.toml

.PHONY: demo test test-fast lowest test-lowest wheels lint docs bench accuracy registers chaos local-llm

demo: .venv/.installed
	@$(BIN)/voicedrift demo

test: lint
	$(BIN)/pytest -n $(JOBS)

test-fast: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses $(JOBS) --fast -rfE

# The demo, on the oldest releases that pyproject.toml allows.
lowest: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(RESOLVE) --resolution lowest-direct > .venv/lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest -c .venv/lowest/pins.txt --editable '.[dev]'
	.venv/lowest/bin/voicedrift demo > /dev/null

test-lowest: lowest
	.venv/lowest/bin/pytest -n auto --maxprocesses $(JOBS) --fast -rfE

# Every dependency has a wheel for every supported platform and Python.
wheels: .venv/.installed-dev
	@for platform in $(PLATFORMS); do \
		printf -- "--python-platform $$platform --python-version %s\n" $(PYTHONS); \
	done | xargs -t -L 1 -P 4 $(RESOLVE) > /dev/null

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python docs/make_reference.py > docs/reference.md

bench: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/litellm
	$(BIN)/uv pip install --quiet --python .venv/litellm 'litellm[proxy]'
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
