PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# Left out of the lock: pip adds them back only where the torch build it finds needs them.
CUDA := cuda-toolkit cuda-bindings triton nvidia-cudnn-cu13 nvidia-cusparselt-cu13 nvidia-nccl-cu13 nvidia-nvshmem-cu13

.PHONY: demo test test-cluster setup lint lock start-policy

demo: $(READY)
	$(BIN)/python experiments/run.py env=minerl_findcave reward=preference $(ARGS)

test: lint
	$(BIN)/pytest -n 2 $(ARGS)

test-cluster: $(READY)
	tests/cluster/with_cluster $(BIN)/pytest tests/cluster $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rlfb needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps imitation==1.0.1 -e .
	touch $@

start-policy: $(READY)
	$(BIN)/python experiments/start_policy.py $(ARGS)

# Needs uv. Packages stay at their locked versions unless ARGS=--upgrade.
lock:
	printf '%s\n' $(CUDA) | uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--excludes /dev/stdin --no-header --no-annotate -o requirements.lock $(ARGS)
