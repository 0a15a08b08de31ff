PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUST := Cargo.toml Cargo.lock build.rs $(shell find rust -name '*.rs')

.PHONY: build demo test test-versions test-oldest test-agreement test-model lint docs wheels test-wheels \
	bench bench-publish

build: $(VENV)/.built

demo: build
	$(BIN)/grapharc demo

test: build $(VENV)/.group-test
	$(BIN)/pytest -q -rfEs -n auto --dist worksteal

# Every supported CPython that can be found.
PYTHONS ?= $(foreach minor,11 12 13 14,$(firstword \
	$(wildcard $(shell pyenv root 2>/dev/null)/versions/3.$(minor).*/bin/python) $(shell command -v python3.$(minor))))

test-versions:
	set -e; for python in $(PYTHONS); do \
		$(MAKE) test PYTHON=$$python VENV=.venv-$$($$python -c 'import sys; print(sys.implementation.cache_tag)'); \
	done

test-agreement: build $(VENV)/.group-test
	GRAPHARC_TEST_GRAPHS=5000 $(BIN)/pytest -q -n auto --dist worksteal tests/engines/test_*agreement.py

# Serves a small open chat model on loopback, and runs model_test/ against it. The first run downloads
# the model, and installs llama.cpp with micromamba unless LLAMA_SERVER is the path of a llama-server.
LLAMA_SERVER ?= .venv-llama/bin/llama-server
MODEL_FILE := .venv-llama-model/model.gguf

test-model: build $(VENV)/.group-model $(LLAMA_SERVER) $(MODEL_FILE)
	LLAMA_SERVER=$(abspath $(LLAMA_SERVER)) MODEL_FILE=$(abspath $(MODEL_FILE)) \
		$(BIN)/pytest model_test -v -rPxfE --timeout=600 $(MODEL_ARGS)

.venv-llama/bin/llama-server:
	micromamba create -q -y -p $(abspath .venv-llama) --override-channels -c conda-forge llama.cpp

$(MODEL_FILE): model_test/weights.py | $(VENV)/.group-model
	mkdir -p $(@D)
	HF_HUB_CACHE=$(abspath $(@D))/hub $(BIN)/python -m model_test.weights $@

# The oldest supported libraries.
test-oldest:
	$(MAKE) VENV=.venv-oldest build .venv-oldest/.group-test
	sed -n '/^dependencies/,/^]/p; /^dask/p; /^postgres/p' pyproject.toml \
		| grep -o '"[^" ]*>=[^"]*"' | tr -d '"' | sed 's/>=/==/; s/,<.*//' > .venv-oldest/oldest.txt
	.venv-oldest/bin/python -m pip install -q -r .venv-oldest/oldest.txt
	.venv-oldest/bin/pytest -q -n auto --ignore=tests/cli --ignore=tests/planner --ignore=tests/observe/report

lint: build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 python
	$(BIN)/python -m mypy.stubtest grapharc._core
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN))/python cargo clippy --locked -- -D warnings

# The manual, in site/. A broken link or anchor fails it.
docs: build $(VENV)/.group-docs
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build

# Replaces dist/ with an sdist, and a manylinux wheel for each of PYTHONS.
wheels:
	$(if $(strip $(PYTHONS)),,$(error found no CPython 3.11 to 3.14: set PYTHONS))
	$(MAKE) VENV=.venv-wheels .venv-wheels/.group-wheels
	rm -rf dist
	.venv-wheels/bin/maturin sdist --out dist
	set -e; for python in $(PYTHONS); do release/build_wheel.sh $$python; done

# Installs them outside the checkout, in each way that docs/install.md gives, and runs the demo.
test-wheels: wheels
	PYTHONS="$(PYTHONS)" .venv-wheels/bin/pytest release -v --timeout=0 --durations=4

# Both products get the same interpreter and the same versions of what they share.
BENCH_PYTHON ?= $(shell bench/find_python.sh)

# BENCH_ARGS='-k tiny_loop' selects rows. The JSON, the table and the chart go to bench/out/.
bench: .venv-baseline/.ready
	.venv-bench/bin/pytest bench -v --baseline=$(abspath .venv-baseline)/bin/python \
		--timeout=0 --benchmark-quiet --tb=short $(BENCH_ARGS)

# Puts the last full run's chart and short table in the manual, and its whole table in bench/README.md.
bench-publish:
	.venv-bench/bin/python -m bench.report.publish

.venv-baseline/.ready: pyproject.toml $(RUST)
	test -n "$(BENCH_PYTHON)"
	$(MAKE) VENV=.venv-bench PYTHON=$(BENCH_PYTHON) build .venv-bench/.group-bench
	.venv-bench/bin/python -m venv .venv-baseline
	.venv-bench/bin/python -m pip list --format=freeze --exclude grapharc > .venv-baseline/shared.txt
	.venv-baseline/bin/python -m pip install -q -c .venv-baseline/shared.txt grapharc==0.1.7 uvloop
	touch $@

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
