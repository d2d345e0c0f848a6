# h5py, ale-py and dm-tree have no build for a newer Python yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
INSTALL ?= $(BIN)/pip install
MINERL := .venv-minerl
SBX := .venv-sbx
STAND_IN := .venv-stand-in
# MineRL needs NumPy 1.23, which has no build for Python 3.12 or newer.
OLD_PYTHON ?= $(shell for python in python3.11 python3.10 python3.9; do \
	$$python -c 'import sys; sys.exit(sys.version_info >= (3, 12))' 2> /dev/null && echo $$python && break; done)
OLD_GYM := gym==0.23.1 numpy==1.23.5
# Left out of the lock: pip adds them back only where the torch build it finds needs them.
CUDA := cuda-toolkit cuda-bindings triton nvidia-cublas nvidia-cudnn-cu13 nvidia-cusolver nvidia-cusparselt-cu13 \
	nvidia-nccl-cu13 nvidia-nvjitlink nvidia-nvshmem-cu13
QUICK := cli combinations damaged_files demonstration_files formats guarantees history mix preference_parts private_apis \
	run_faults sac strangers tracing versions

.PHONY: demo test test-quick bench test-cluster test-install setup lint lock start-policy minerl stand-in box2d

demo: $(READY)
	$(BIN)/python experiments/run.py env=minerl_findcave reward=preference $(ARGS)

# Three workers fill two cores, since many tests wait for other processes.
test: lint stand-in
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-quick: $(READY)
	$(BIN)/pytest -n 2 $(QUICK:%=tests/test_%.py) $(ARGS)

# About an hour, on one core of a quiet machine. It rewrites the tables of docs/performance.md.
bench: $(READY) $(SBX)/.ready
	$(BIN)/python experiments/benchmarks/speed.py all write --out outputs/speed_$(shell date +%Y-%m-%d_%H-%M) $(ARGS)

# SBX, which is built on JAX, has an environment of its own.
$(SBX)/.ready:
	$(PYTHON) -m venv $(SBX)
	$(SBX)/bin/pip install -q $(shell grep -E '^(torch|stable-baselines3|gymnasium)==' requirements.lock | cut -d' ' -f1) sbx-rl==0.28.0 jax==0.11.2
	touch $@

test-cluster: $(READY)
	tests/cluster/with_cluster $(BIN)/pytest tests/cluster $(ARGS)

# Before a release. It makes an environment of its own.
test-install:
	$(PYTHON) tests/install/check.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "rlfb needs Python 3.14: make PYTHON=PATH")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -q -r requirements.lock
	$(INSTALL) -q --no-deps imitation==1.0.1 dm_control==1.0.54 -e .
	touch $@

# Box2D has no build for Python 3.14, so this compiles it, which takes a C++ compiler. Its tests skip without it.
box2d: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation box2d-py==2.3.8

# The tests' stand-in for MineRL, on the gym and NumPy that MineRL has.
stand-in: $(if $(OLD_PYTHON),$(STAND_IN)/.ready)
	$(if $^,,@echo "The MineRL tests will be skipped. They need Python 3.9 to 3.11: make OLD_PYTHON=PATH")

$(STAND_IN)/.ready:
	$(OLD_PYTHON) -m venv $(STAND_IN)
	$(STAND_IN)/bin/pip install -q $(OLD_GYM)
	for packages in $(STAND_IN)/lib/python*/site-packages; do echo ../../../../tests/stand_in > $$packages/stand_in.pth; done
	touch $@

# Downloads Minecraft and compiles it, which takes git, bash, JDK 8 and some minutes.
minerl:
	@test -n "$(OLD_PYTHON)" || { echo "MineRL needs Python 3.9 to 3.11: make minerl OLD_PYTHON=PATH"; exit 1; }
	@javac -version 2>&1 | grep -q '^javac 1\.8' || { echo "MineRL needs JDK 8 first on PATH: install openjdk-8-jdk."; exit 1; }
	$(OLD_PYTHON) -m venv $(MINERL)
	$(MINERL)/bin/pip install setuptools wheel $(OLD_GYM) git+https://github.com/minerllabs/minerl@v1.0.2
	@echo "Use it with env.python=$(MINERL)/bin/python"

start-policy: $(READY)
	$(BIN)/python experiments/start_policy.py $(ARGS)

# Needs uv. Packages stay at their locked versions unless ARGS=--upgrade.
lock:
	printf '%s\n' $(CUDA) box2d-py | uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.14 \
		--excludes /dev/stdin --no-header --no-annotate -o requirements.lock $(ARGS)
