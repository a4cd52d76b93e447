# The first Python here that is new enough. To choose one: make demo PYTHON=/path/to/python
NEW_ENOUGH = 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c $(NEW_ENOUGH) 2>/dev/null && echo $$python && break; done)
BIN = .venv/bin

# Tests that need no Slurm, container runtime, MPI, forge or browser, and wait for no long limit.
QUICK = $(addprefix tests/, check expressions planning runs store workflow \
	test_ansi.py test_cases.py test_config.py test_start_up.py \
	ci/test_github.py ci/test_mirror.py cli/test_run.py coordinator/test_machine.py \
	server/test_layout.py server/test_log_file.py server/test_summaries.py \
	training/test_limits.py training/test_throughput.py training/test_watch.py \
	worker/test_globs.py worker/test_output.py)

.PHONY: demo test test-quick lint

demo: .venv/has-roost
	$(BIN)/roost run -C examples test-examples.yml --input folders="spirals, bigrams ridge"
	$(BIN)/roost show last

test: .venv/has-test
	$(BIN)/python -m compileall -q src  # The tests start Roost a thousand times.
	$(BIN)/pytest -n 6 --dist worksteal

test-quick: .venv/has-test
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 3 --dist worksteal -m 'not slow' $(QUICK)

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

.venv/has-roost: pyproject.toml
	@test -n "$(PYTHON)" || { echo "Roost needs Python 3.11 or later; see README.md"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-roost
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
