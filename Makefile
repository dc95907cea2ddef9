PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reference

demo: .venv/.runs
	$(BIN)/imagerec train data/ --lr 0.01
	$(BIN)/imagerec evaluate data/
	$(BIN)/imagerec predict data/test/bag/00018.png

test: .venv/.develops
	$(BIN)/pytest -q

lint: .venv/.develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.runs
	$(BIN)/python docs/make_reference.py > docs/reference.md

.venv/.runs: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.develops: .venv/.runs
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
