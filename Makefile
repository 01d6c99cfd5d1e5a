PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
C_SOURCES := $(wildcard ropecore/csrc/*)
MANIFESTS := pyproject.toml setup.py constraints.txt $(wildcard plugins/*/pyproject.toml)
# One thread for each worker: the workers already fill the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

.PHONY: demo test test-slow lint format bench gpu test-sanitized test-arm test-vllm test-old-transformers \
	test-new-torch test-training test-vllm-engine test-sglang-engine bench-engines \
	test-engine-models drift

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy ropecore ropecore_hosts ropecore_tools $(dir $(wildcard plugins/*/ropecore_*/__init__.py))

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(INSTALLED)
	$(BIN)/python benchmarks/page.py $(ARGS)

gpu: $(INSTALLED)
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU.')"
	$(BIN)/pytest -q tests/core/kernels tests/core/ops
	@# Each benchmark runs even if the one before missed a target.
	status=0; for script in gpu.py "diffusion.py --device cuda" "end_to_end.py --device cuda"; do \
		$(BIN)/python benchmarks/$$script || status=1; done; exit $$status

test-sanitized: $(INSTALLED)
	scripts/test_sanitized.sh $(ARGS)

test-arm: $(INSTALLED)
	PYTHONPATH=tests/support/arm $(BIN)/pytest -q -p on_qemu -m "not slow" -k native-portable tests/core/kernels

# The older huggingface_hub that it brings lacks the pytest plugin that the newer one declares.
test-old-transformers: $(INSTALLED)
	$(BIN)/pip install -q --upgrade --target .venv-old-transformers "transformers==5.16.1"
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(CURDIR)/.venv-old-transformers \
		$(BIN)/pytest -q tests/hosts/transformers

drift: $(INSTALLED)
	$(BIN)/python scripts/drift $(ARGS)

test-vllm:
	scripts/test_vllm.sh

test-vllm-engine:
	scripts/test_vllm_engine.sh $(ARGS)

test-sglang-engine:
	scripts/test_sglang_engine.sh $(ARGS)

bench-engines:
	scripts/bench_engines.sh $(ARGS)

test-engine-models:
	scripts/test_engine_models.sh

test-training: $(INSTALLED)
	scripts/test_training.sh

test-new-torch: $(INSTALLED)
	scripts/test_new_torch.sh $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# torch goes first, by its exact pin, so that pip never weighs another release of several GB.
$(INSTALLED): $(MANIFESTS) $(C_SOURCES) | $(BIN)/pip
	$(BIN)/pip install -q $$(grep '^torch==' constraints.txt)
	$(BIN)/pip install -q -c constraints.txt -e ".[transformers,diffusers,triton,plots,tests]"
	touch $@
