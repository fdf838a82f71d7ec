# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# One process more than there are cores, since many tests wait. At most four, to bound the memory.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder --numprocesses $(shell $(PYTHON) -c "import os; print(min(4, os.cpu_count() + 1))")
C_FILES := $(shell find envserver clients/envserver_client -name '*.[ch]')
EXTENSIONS := envserver/native/*.so clients/*/frames/*.so
DIGESTS := tests/verify/digests.json
# One for each kind of cartridge.
ARM_GAMES := pong seaquest krull elevator_action road_runner montezuma_revenge robotank pitfall2

# A C file that does not compile is an error here, though a user's install goes on without it.
export ENVSERVER_REQUIRE_NATIVE := 1

# One sample for all targets of a run, so that test-long takes the cases that the others leave out.
export TEST_SAMPLE := $(or $(TEST_SAMPLE),$(shell date +%s))

.PHONY: demo test test-heavy test-long test-all sanitize race-check
.PHONY: verify verify-digests verify-long verify-arm test-arm arm-python wheels docs lint benchmark clean FORCE

demo: .venv/with-
	@address=$$($(BIN)/envserver start) || exit; trap '$(BIN)/envserver stop $$address' EXIT; \
	trap 'exit 130' INT TERM; $(BIN)/envserver bench Pong --address $$address --seconds 10

test: .venv/with-test
	$(PYTEST) -m "not (heavy or slow or long)"

test-heavy: .venv/with-test-all
	$(PYTEST) -m "(heavy or slow) and not long"

test-long: .venv/with-test-all
	$(PYTEST) -m long

test-all: test test-heavy test-long sanitize race-check

sanitize: .venv/with-test
	PYTHON=$(abspath $(BIN))/python tests/native/sanitize.sh

race-check: .venv/with-test
	PYTHON=$(abspath $(BIN))/python tests/native/race_check.sh

# These three take GAMES="pong boxing" and OPTIONS="--jobs 1". See docs/verification.md.
verify: .venv/with-
	$(BIN)/python -m envserver.verify short --digests $(DIGESTS) $(OPTIONS) $(GAMES)

verify-digests: .venv/with-
	$(BIN)/python -m envserver.verify digests --digests $(DIGESTS) $(OPTIONS) $(GAMES)

verify-long: .venv/with-
	$(BIN)/python -m envserver.verify long --recordings build/recordings $(OPTIONS) $(GAMES)

# These two emulate an AArch64 machine. They need Debian's qemu-user.
ARM := build/arm/python
arm-python: .venv/with-test-all
	PYTHON=$(BIN)/python tools/arm_python.sh

test-arm: arm-python
	$(ARM) -m envserver verify --jobs 2 --frames 600 $(or $(GAMES),$(ARM_GAMES))
	$(ARM) -m pytest -q --noconftest -o pythonpath= -p no:cacheprovider \
		tests/native/test_fast_paths.py -k random_programs
	ARM_PYTHON=$(abspath $(ARM)) $(BIN)/pytest tests/arm

verify-arm: arm-python
	$(ARM) -m envserver.verify short --digests $(DIGESTS) $(OPTIONS) $(GAMES)

wheels: .venv/with-wheels
	$(BIN)/python -m tools.wheels

docs: .venv/with-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/docs
	@cp build/docs/README.html build/docs/index.html

lint: .venv/with-test-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks

.venv/with-: pyproject.toml setup.py .venv/outdated
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/with-%: pyproject.toml setup.py .venv/outdated
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@ .venv/with- $(if $(filter test-all,$*),.venv/with-test .venv/with-benchmark .venv/with-docs)

# Touched unless the extensions were built from exactly these sources. They are deleted first, so
# that a failed build leaves none behind.
.venv/outdated: FORCE | $(BIN)/pip
	@test -e $@ && $(BIN)/python -I tests/builds.py || { rm -f $(EXTENSIONS); touch $@; }

$(BIN)/pip:
	$(PYTHON) -m venv .venv

clean:
	rm -rf .venv build *.egg-info $(EXTENSIONS)
