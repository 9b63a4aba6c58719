# Any Python that can run uv. uv then finds or downloads the versions below.
PYTHON ?= python3
DEVELOPMENT_PYTHON := $(shell cat .python-version)
LATEST_PYTHON := 3.15

UV := .venv-uv/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode --constraint constraints.txt
PYTEST := -m pytest --numprocesses 2 --dist worksteal --durations 10
PASSED_TESTS := .venv-latest/passed-tests.json
BLENDER_PACKAGES := libgl1 libice6 libopengl0 libsm6 libx11-6 libxext6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxt6

# The tests start hundreds of processes, and each would otherwise compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-latest lint docs addon constraints llvm

demo: llvm
	$(BIN)/nirvis render demo --identities 12 --pairs 6

install: .venv/all-installed llvm
	scripts/install_debian_packages.sh $(BLENDER_PACKAGES)

# Every test runs once: on the latest Python if it can, and otherwise on the one that has bpy and ONNX Runtime.
test: install lint test-latest
	$(BIN)/python $(PYTEST) --deselect-passed=$(PASSED_TESTS)

test-latest: .venv-latest/all-installed llvm
	scripts/install_debian_packages.sh chromium firefox-esr redis-server
	.venv-latest/bin/python $(PYTEST) --write-passed=$(PASSED_TESTS)

lint: .venv/all-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python docs/settings_page.py | diff docs/settings.md - || { echo "Run: make docs"; exit 1; }

docs: .venv/base-installed
	$(BIN)/python docs/settings_page.py > docs/settings.md

addon: .venv/all-installed
	$(BIN)/python scripts/build_addon.py

# Updates every pinned version.
constraints: $(UV)
	$(UV) pip compile pyproject.toml --quiet --universal --upgrade --all-extras --group dev --no-annotate --no-header \
		--output-file constraints.txt

# The batch engine needs LLVM on a machine without a GPU.
llvm: .venv/base-installed
	@$(BIN)/python -c 'from nirvis.engines.batch.device import check_backend; check_backend("auto")' 2>/dev/null \
		|| scripts/install_debian_packages.sh libllvm19

# Outside this directory, because pyenv would otherwise insist on the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet --constraint constraints.txt uv

# An environment of another Python version is replaced.
.venv/python-$(DEVELOPMENT_PYTHON): | $(UV)
	$(UV) venv --quiet --clear --python $(DEVELOPMENT_PYTHON) .venv
	touch $@

.venv-latest/python-$(LATEST_PYTHON): | $(UV)
	$(UV) venv --quiet --clear --python $(LATEST_PYTHON) .venv-latest
	touch $@

.venv/base-installed: pyproject.toml constraints.txt .venv/python-$(DEVELOPMENT_PYTHON)
	$(INSTALL) --python .venv --editable .
	touch $@

.venv/all-installed: .venv/python-$(DEVELOPMENT_PYTHON)
.venv-latest/all-installed: .venv-latest/python-$(LATEST_PYTHON)

# A test compiles the head template from anny's data files, which need none of its dependencies.
.venv/all-installed .venv-latest/all-installed: pyproject.toml constraints.txt
	$(INSTALL) --python $(@D) --editable '.[all]' --group dev
	$(INSTALL) --python $(@D) --no-deps anny==0.6.2
	touch $@
