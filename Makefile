# Each target sets up what it needs. These can be given on the command line:
#   PYTHON=python3.13   the interpreter, 3.11 or later
#   EXTRAS=dev          leaves out the backends' toolchains, for a machine that one has no wheel for
#   PYTEST_OPTIONS=...  chooses tests, such as "tests/language -k wgsl"
#   WORKERS=            runs the tests in one process
PYTHON ?= python3
WORKERS ?= --numprocesses auto --dist worksteal
EXTRAS ?= dev,triton,cuda,ptx,wgsl,spirv,opencl,metal,mlir,onnx

# The real folders: ruff silently skips the links to them in lanewise/.
LINTED := lanewise core frontends simulator backends hosts arch_tests tests examples benchmarks docs/capabilities.py

DEMO := .venv-demo
TEST := .venv-test
TSC := node_modules/.bin/tsc --strict --noEmit --target es2022 --module preserve

# A stamp is written last, and its name holds a checksum of what the installation depends on.
# So an installation is redone if it was interrupted or is out of date, or if the checkout has moved.
stamp = installed-$(firstword $(shell { pwd; $(1); } 2>&1 | cksum))
DEMO_READY := $(DEMO)/$(call stamp,$(PYTHON) -VV; cat pyproject.toml)
TEST_READY := $(TEST)/$(call stamp,$(PYTHON) -VV; cat pyproject.toml; echo $(EXTRAS))
NODE_READY := node_modules/$(call stamp,cat package.json)

.PHONY: demo test lint format docs mypy tsc tsc-if-possible pytest clean

demo: $(DEMO_READY)
	$(DEMO)/bin/lanewise run examples/matmul.ts --backend simulator --size M=256 --size K=128 --size N=192
	$(DEMO)/bin/lanewise run examples/softmax.py --backend simulator --size M=64 --size N=1000

test: lint mypy tsc-if-possible pytest

lint: $(TEST_READY)
	$(TEST)/bin/ruff check $(LINTED)
	$(TEST)/bin/ruff format --check $(LINTED)

format: $(TEST_READY)
	$(TEST)/bin/ruff check --fix-only $(LINTED)
	$(TEST)/bin/ruff format $(LINTED)

docs: $(TEST_READY)
	$(TEST)/bin/python docs/capabilities.py

mypy: $(TEST_READY)
	$(TEST)/bin/mypy
	$(TEST)/bin/mypy --strict --python-version 3.12 examples

tsc: $(NODE_READY)
	$(TSC) examples/*.ts examples/browser/*.ts tests/driver/typed/*.ts
	$(TSC) --noUncheckedIndexedAccess tests/driver/typed/checked_index.ts

ifneq ($(shell command -v node >/dev/null && command -v npm),)
tsc-if-possible: tsc
pytest: $(NODE_READY)
else
tsc-if-possible:
	@echo "Skipping tsc: it needs node and npm on the PATH."
endif

pytest: $(TEST_READY)
	$(TEST)/bin/pytest $(WORKERS) $(PYTEST_OPTIONS)

clean:
	rm -rf $(DEMO) $(TEST) .venv-3.13 node_modules lanewise.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(DEMO_READY): REQUIREMENT = .
$(TEST_READY): REQUIREMENT = .[$(EXTRAS)]
$(DEMO_READY) $(TEST_READY):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Lanewise needs Python 3.11 or later. Name one: make $(MAKECMDGOALS) PYTHON=python3.13" >&2; exit 1; }
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '$(REQUIREMENT)'
	@touch $@

# The types are installed the way a user installs them. npm links the folder, so they never go stale.
$(NODE_READY): | $(TEST_READY)
	rm -rf node_modules
	npm install --no-save --no-package-lock --no-audit --no-fund "$$($(TEST)/bin/lanewise types)"
	@touch $@
