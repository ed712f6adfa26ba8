PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
SLOW_VENV = $(VENV)-slow
EXPORT_VENV = $(VENV)-export
EXPORT_TESTS = tests/inference/test_exported_files.py tests/test_new_sensor.py
TORCH ?= torch==2.16.0

.PHONY: run test test-slow bench

run: $(VENV)/.installed
	$(BIN)/python -m jaxraw.main --config configs/mssidd.py $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"

# TensorFlow, which the `tfds` command needs, and PyTorch get an environment of their own. So do the
# exporters, whose pins would hold TensorFlow back.
test-slow: $(SLOW_VENV)/.installed $(EXPORT_VENV)/.installed
	$(SLOW_VENV)/bin/pytest -n 2 --dist loadfile -m slow $(EXPORT_TESTS:%=--ignore %)
	$(EXPORT_VENV)/bin/pytest -n 2 --dist loadfile -m slow $(EXPORT_TESTS)

bench: $(SLOW_VENV)/.installed
	$(SLOW_VENV)/bin/python -m benchmarks $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

$(SLOW_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(SLOW_VENV)
	$(SLOW_VENV)/bin/python -m pip install --quiet --no-compile "$(TORCH)" ipykernel nbclient --editable ".[dev,tfds,torch,bm3d,baselines]"
	$(SLOW_VENV)/bin/python -m pip install --quiet --no-compile --no-deps spandrel==0.4.2 spandrel-extra-arches==0.2.0 demosaicnet==0.0.14
	touch $@

$(EXPORT_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(EXPORT_VENV)
	$(EXPORT_VENV)/bin/python -m pip install --quiet --no-compile --editable ".[dev,onnx,litert]"
	touch $@
