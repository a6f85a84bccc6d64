# Needs only Python 3.11 or newer, and make. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast test-slow test-hosts fuzz clients otter mlflow lint docs benchmarks bytecode

demo: .venv/has-callboard
	$(BIN)/callboard demo

# Tests on real processes mostly wait, so three files run side by side even on two cores. They go in
# their own order: xdist's would leave the files with few tests, which are the slowest, to the end.
test: .venv/has-test bytecode
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m "not slow" $(ARGS)

# The rules and routes, without the tests that start a server, a sandbox or any other process.
test-fast: .venv/has-test bytecode
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-processes -q -rfE \
		tests/callboard tests/tasks tests/web $(ARGS)

# What `test` leaves out to stay short. CI runs both.
test-slow: .venv/has-test bytecode
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

# Each property prints its slowest example and the peak memory. A failure prints its input.
FUZZ_TIMES ?= 100
fuzz: .venv/has-test bytecode
	FUZZ_TIMES=$(FUZZ_TIMES) $(BIN)/pytest tests/fuzz --verbose --capture no --timeout 0 $(ARGS)

# Workers in an emulated Debian machine, with systemd, cgroup v2 and Docker Engine. It takes root on
# Debian for x86-64, and mmdebstrap, qemu-system-x86, busybox-static, e2fsprogs and openssh-client.
test-hosts: .venv/has-test .venv/guest/has-root bytecode
	tests/hosts/build-disk.sh .venv/guest $(BIN)/pip
	$(BIN)/pytest tests/hosts --durations=0 --durations-min=5 $(ARGS)

.venv/guest/has-root: tests/hosts/build-root.sh
	$< .venv/guest/root
	@touch $@

# The model protocols' real clients, about 500 MB. Without them, their tests are skipped.
clients: .venv/clients/installed

.venv/clients/installed: tests/web/protocols/clients/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv .venv/clients
	.venv/clients/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# The real otter-grader, which one slow test compares scores with.
otter: | $(BIN)/pip
	$(PYTHON) -m venv .venv/otter
	.venv/otter/bin/pip install --quiet --disable-pip-version-check 'otter-grader[grading]==7.0.0'

# The requirements of a model that MLflow saved, which a worker installs in one slow test.
mlflow: | $(BIN)/pip
	$(BIN)/pip download --quiet --disable-pip-version-check --dest .venv/mlflow-wheels \
		--requirement tests/workers/serving/mlflow/iris/requirements.txt
	@touch .venv/mlflow-wheels/downloaded

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The reference pages of commands, settings and limits. A test fails if they are out of date.
docs: .venv/has-callboard
	$(BIN)/python -m tools.reference

benchmarks: .venv/has-test bytecode
	$(BIN)/python -m benchmarks $(ARGS)

# As an install would. Under PYTHONDONTWRITEBYTECODE, every process would compile the source anew.
bytecode: | $(BIN)/pip
	@$(BIN)/python -m compileall -q callboard tasks web workers

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Callboard needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-callboard: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
