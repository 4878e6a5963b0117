# Any Python 3. It only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
VENV ?= .venv
# The environments of uv, of JAX and of TF Serving's TensorFlow.
TOOLS ?= build/tools
INSTALL_FLAGS ?= --compile-bytecode

BIN := $(VENV)/bin
UV := $(TOOLS)/uv/bin/uv
EXTRAS := dev,speech,image
JAX := $(TOOLS)/jax
SERVING := $(TOOLS)/serving

.PHONY: demo test test-all test-slow test-wheel lint docs install constraints

# Train, evaluate, translate and export on the synthetic demo corpus.
demo: install
	$(BIN)/python train.py
	$(BIN)/python evaluate.py runs/demo
	echo "Today the red dog sees a bird, because the cats do not hear the cow." \
		| $(BIN)/semdraft translate runs/demo
	$(BIN)/semdraft export runs/demo --to saved_models/demo

test: export JAX_PYTHON = $(abspath $(JAX))/bin/python
test: $(JAX)/.installed install
	$(BIN)/python -m pytest -rfEs --durations 10 --numprocesses 2 --dist loadgroup \
		--no-loadscope-reorder $(PYTEST_FLAGS)

# Also the tests that load exports into the TensorFlow of the newest TF Serving image.
test-all: export OLDER_TENSORFLOW_PYTHON = $(abspath $(SERVING))/bin/python
test-all: $(SERVING)/.installed $(JAX)/.installed install
	$(MAKE) test

# The long tests, which have the marker `slow` and which the other targets omit.
test-slow:
	$(MAKE) test-all PYTEST_FLAGS="-m slow"

# Install the wheel as a user does, without constraints.txt, then train and translate with it.
test-wheel: | $(UV)
	UV=$(abspath $(UV)) .ci/test-wheel

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/python docs/generate_api.py > docs/api.md

install: $(VENV)/.installed

# Outside the clone, because pyenv refuses to start if it lacks the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv $(abspath $(TOOLS))/uv
	$(TOOLS)/uv/bin/python -m pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg setup.cfg constraints.txt | $(UV)
	$(UV) pip install --quiet $(INSTALL_FLAGS) --python $(VENV) --constraints constraints.txt \
		--editable ".[$(EXTRAS)]"
	touch $@

# A separate environment, because TensorFlow imports JAX if it is installed, which slows each start.
$(JAX)/.installed: .python-version constraints.txt | $(UV)
	$(UV) venv --quiet --clear $(JAX)
	$(UV) pip install --quiet --python $(JAX) --constraints constraints.txt jax keras scipy wrapt
	touch $@

# TensorFlow 2.20 ends at Python 3.13, which pyenv hides from uv unless PYENV_VERSION selects it.
# It crashes on import beside NumPy 2.6.
# Without --no-deps, the last two packages would add the GPU build of TensorFlow.
$(SERVING)/.installed: | $(UV)
	PYENV_VERSION=3.13 $(UV) venv --quiet --clear --python 3.13 $(SERVING)
	$(UV) pip install --quiet --python $(SERVING) tensorflow-cpu==2.20.0 "numpy<2.6" grpcio-tools
	$(UV) pip install --quiet --python $(SERVING) --no-deps \
		tensorflow-text==2.20.1 tensorflow-serving-api==2.20.0
	touch $@

# Pin the newest versions that setup.cfg allows.
constraints: | $(UV)
	echo ".[$(EXTRAS)]" | $(UV) pip compile - --quiet --upgrade --no-header --no-annotate \
		--no-emit-package semdraft-tf --output-file constraints.txt
