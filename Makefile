ifeq ($(OS),Windows_NT)  # Run make from Git Bash.
PYTHON ?= python
BIN := .venv/Scripts
export PYTHONUTF8 := 1
else
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
endif

.PHONY: demo test lint reference bench bench-quick

demo: .venv/.runs
	$(BIN)/imagerec train data/ --lr 0.01
	$(BIN)/imagerec evaluate data/
	$(BIN)/imagerec predict data/test/bag/00018.png

test: .venv/.develops
	$(BIN)/pytest -q -n auto

lint: .venv/.develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/lint-imports

reference: .venv/.runs
	$(BIN)/python docs/make_reference.py > docs/reference.md

# DATA=folder adds the races against PyTorch and JAX, and the ranks. See docs/benchmarks.md.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python
bench: .venv/.develops $(if $(DATA),.venv/.races)
	@status=0; \
	for script in sweep $(if $(DATA),race ranks); do \
	    $(BENCH) benchmarks/$$script.py $(if $(DATA),--data '$(DATA)') || status=1; \
	done; \
	exit $$status

bench-quick: .venv/.develops
	$(BENCH) benchmarks/sweep.py --most-images 6000 mlp cnn auto tags resnet18 autoencoder

.venv/.runs: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.develops: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/.races: .venv/.runs
	$(BIN)/pip install --quiet torch jax optax
	touch $@
