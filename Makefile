# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
SOURCES := pyproject.toml setup.py $(shell find envserver clients/envserver_client -name '*.[ch]')

.PHONY: demo test test-all lint benchmark clean

demo: .venv/with-
	@address=$$($(BIN)/envserver start) || exit; trap '$(BIN)/envserver stop $$address' EXIT; \
	trap 'exit 130' INT TERM; $(BIN)/envserver bench Pong --address $$address --seconds 10

test: .venv/with-test
	$(PYTEST) -m "not heavy"

test-all: .venv/with-test-all
	$(PYTEST)
	PYTHON=$(abspath $(BIN))/python tests/native/sanitize.sh

lint: .venv/with-test-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(filter %.c %.h,$(SOURCES))

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks

.venv/with-: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/with-%: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

clean:
	rm -rf .venv build *.egg-info envserver/native/*.so clients/*/protocol/*.so
