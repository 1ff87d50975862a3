PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --max-worker-restart 0

# Every worker imports the package as it starts, which is slow without bytecode.
unexport PYTHONDONTWRITEBYTECODE
export ORT_DISABLE_TELEMETRY := 1

# OpenEnv's own clients and server, which tests and benchmarks run, have a venv of their own.
OPENENV := $(VENV)/openenv
export SCRIMMAGE_OPENENV_PYTHON := $(abspath $(OPENENV))/bin/python

# Meta-World needs an older MuJoCo. Its venv has those two, and borrows the rest from ours.
METAWORLD := $(VENV)/metaworld
export SCRIMMAGE_METAWORLD_PYTHON := $(abspath $(METAWORLD))/bin/python
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# The servers of robot policies. openpi-client needs a numpy below 2.
POLICY_SERVERS := $(VENV)/policy-servers
export SCRIMMAGE_POLICY_SERVERS_PYTHON := $(abspath $(POLICY_SERVERS))/bin/python

LOWEST := $(abspath $(VENV))/lowest
# The quick tests that lean most on the dependencies. `make test-lowest LOWEST_TESTS=` runs all.
LOWEST_TESTS ?= tests/cli tests/checkpoints tests/shared/contracts tests/shared/networks \
	tests/services/policy/checkpoints tests/services/gateway/test_runs.py \
	tests/services/gateway/test_sessions.py tests/services/gateway/test_schemas.py \
	tests/services/env/environments/adapters/test_gymnasium.py

BENCHMARKS := objects simulators first_result atari compare seed_intervals mean_intervals suite_intervals throughput footprint adapters mcts search policies ranking loaders racing best_checkpoint sessions openenv_peer training scale_out idle_workers language_models policy_servers crowding uploads flushing archive page

# Benchmarks must have the machine to themselves.
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.%
.PHONY: demo setup test test-slow test-lowest test-containers test-slurm lint chaos fuzz bench clean

demo: $(VENV)/.plain
	$(BIN)/scrimmage rank connect4 examples/ladder random mcts:10 mcts:100

setup: $(VENV)/.dev $(POLICY_SERVERS)/installed $(METAWORLD)/installed $(OPENENV)/installed

test: $(VENV)/.dev
	$(PYTEST)

test-slow: setup
	$(PYTEST) -m 'slow and not chaos'

# The lowest versions lie in a folder of their own, which hides the venv's. That platformdirs
# lacks the pytest plug-in which the venv's one announces.
test-lowest: $(VENV)/.dev $(LOWEST)/installed
	PYTHONPATH=$(LOWEST) NUMBA_CACHE_DIR=$(LOWEST)/numba-cache $(PYTEST) -p no:platformdirs $(LOWEST_TESTS)

test-containers: $(VENV)/.dev
	$(BIN)/pytest -m containers tests/containers

test-slurm: $(VENV)/.dev
	$(BIN)/pytest -m slurm tests/slurm

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.dev
	$(PYTEST) -m chaos
	for seed in 0 1 2; do $(BIN)/python -m tests.chaos.series 100 $$seed || exit; done

fuzz: $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz.parsers
	$(BIN)/python -m tests.fuzz.api

bench: $(addprefix bench-,$(BENCHMARKS))

bench-%: $(VENV)/.bench $(POLICY_SERVERS)/installed $(OPENENV)/installed
	$(BIN)/python -m benchmarks.$*

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(OPENENV)/installed: | $(BIN)/python
	$(PYTHON) -m venv $(OPENENV)
	$(OPENENV)/bin/python -m pip install --quiet --no-compile openenv==0.10.0 gymnasium==1.4.0 uvloop
	touch $@

$(METAWORLD)/installed: | $(BIN)/python
	$(PYTHON) -m venv --without-pip $(METAWORLD)
	$(BIN)/python -m pip --python $(METAWORLD)/bin/python install --quiet --no-compile --no-deps metaworld==3.1.1 mujoco==3.3.0
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$($(METAWORLD)/bin/python $(SITE))/borrowed.pth"
	touch $@

$(POLICY_SERVERS)/installed: | $(BIN)/python
	$(PYTHON) -m venv --without-pip $(POLICY_SERVERS)
	$(BIN)/python -m pip --python $(POLICY_SERVERS)/bin/python install --quiet --no-compile --no-deps \
		vla-eval==0.8.0 openpi-client==0.1.2 numpy==1.26.4 anyio idna msgpack websockets typing_extensions
	touch $@

$(LOWEST)/installed: pyproject.toml | $(BIN)/python
	rm -rf $(LOWEST)
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-conflicts --target $(LOWEST) $$($(BIN)/python tests/lowest.py)
	touch $@

$(VENV)/.plain: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# One extra: .dev, .bench or .fuzz.
$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@ $(VENV)/.plain
