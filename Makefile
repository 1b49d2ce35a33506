PYTHON ?= python3
VENV ?= .venv
DATA_DIR ?= data
PEERS ?= $(VENV)/peers
BIN := $(VENV)/bin
# timm's tests are in its source distribution, not in its wheel.
TIMM_SOURCE := $(VENV)/timm-source
CONTRACT := TIMM_SOURCE=$(TIMM_SOURCE) $(BIN)/pytest tests/models/timm_contract.py

.PHONY: demo test lint test-timm test-hub test-data test-slow card bench

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-timm: $(TIMM_SOURCE)
	$(CONTRACT)

test-hub: $(VENV)/.dev
	$(BIN)/pytest -m real_hub

test-slow: $(TIMM_SOURCE)
	$(CONTRACT) tests/training/test_scale.py tests/evaluation/test_memory.py tests/hub/test_onnx.py -m slow

test-data: $(VENV)/.dev
	DATA_DIR=$(DATA_DIR) $(BIN)/pytest -m real_data

card: $(VENV)/.demo
	$(BIN)/python hub/make_card.py

bench: $(VENV)/.demo $(PEERS)/.installed
	$(BIN)/python -m benchmarks.speed --data-dir $(DATA_DIR) --peers-python $(PEERS)/bin/python $(BENCH)

# The peers pin old libraries, so they get an environment of their own, with the same torch.
$(PEERS)/.installed: benchmarks/speed/peers.txt $(VENV)/.demo
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -e . $$($(BIN)/pip freeze | grep -E '^(torch|torchvision|timm)==')
	$(PEERS)/bin/pip install --quiet -r benchmarks/speed/peers.txt
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[demo]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[demo,dev]"
	touch $@ $(VENV)/.demo

$(TIMM_SOURCE): $(VENV)/.dev
	rm -rf $@ $@.tmp
	$(BIN)/pip download --quiet --no-deps --no-binary timm --dest $@.tmp "$$($(BIN)/pip freeze | grep '^timm==')"
	tar -xzf $@.tmp/timm-*.tar.gz -C $@.tmp --strip-components 1
	mv $@.tmp $@
