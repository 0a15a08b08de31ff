PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUST := Cargo.toml Cargo.lock build.rs $(shell find rust -name '*.rs')

.PHONY: build demo test lint

build: $(VENV)/.built

demo: build
	$(BIN)/grapharc demo

test: build $(VENV)/.group-test
	$(BIN)/pytest -q

lint: build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest grapharc._core
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN))/python cargo clippy --locked -- -D warnings

$(VENV)/.created:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install -q --group $*
	touch $@

$(VENV)/.built: $(RUST) $(VENV)/.group-build
	PIP_QUIET=1 VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop -q --release --locked
	touch $@
