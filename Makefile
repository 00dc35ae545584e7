PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow test-all lint protos check-protos docs bench clean

demo: $(VENV)/.package
	$(BIN)/detection-ops run --config jitter_640 --batch_size 6 --preview demo/batch.png
	$(BIN)/python examples/export_and_reload.py demo/served

test: $(VENV)/.test
	$(PYTEST) -m "not slow and not exhaustive"

test-slow: $(VENV)/.test
	$(PYTEST) -m "slow and not exhaustive"

test-all: $(VENV)/.test
	$(PYTEST)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

protos: build/protoc/.ready
	build/protoc/bin/python tools/generate_protos.py

check-protos: build/protoc/.ready
	build/protoc/bin/python tools/generate_protos.py --check

docs: $(VENV)/.docs
	$(BIN)/python tools/write_api.py docs
	$(BIN)/python tools/draw_gallery.py docs
	$(BIN)/mkdocs build

bench: $(VENV)/.package
	$(BIN)/python benchmarks/run.py $(BENCH)

clean:
	rm -rf .venv build demo dist *.egg-info

$(VENV)/.package: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# The compiler has an environment of its own: it needs an older protobuf than TensorFlow does.
build/protoc/.ready:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/python -m pip install --quiet grpcio-tools==1.62.3
	touch $@
