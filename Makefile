# Keep these in line with python_requires in setup.cfg.
PYTHONS := python3 python3.13 python3.12 python3.11
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
PYTHON ?= $(shell for name in $(PYTHONS); do $$name $(SUPPORTED) && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The oldest libraries have wheels for the oldest Python only.
FLOOR_PYTHON ?= python3.11
FLOORS ?= .venv/floors
# Between them they reach every library: the quick tests of these files, and a few heavy ones.
FLOOR_TESTS := \
	tests/test_estimator.py tests/test_floors.py tests/formats/test_release.py \
	tests/components/test_rivals.py tests/model/test_images.py tests/report \
	tests/data/test_any_form.py tests/data/test_tables.py tests/data/test_openml.py \
	tests/engines/test_cache.py tests/engines/test_float32.py tests/cli/test_hydra.py
HEAVY_FLOOR_TESTS := \
	tests/engines/test_compiled.py::test_an_estimator_compiles_a_users_gate_and_gets_the_kernels_model \
	tests/report/test_page.py::test_the_page_stands_alone \
	tests/cli/test_search.py::test_a_search_finds_the_least_val_loss_and_resumes_from_the_store \
	tests/cli/test_faults.py::test_launchers_give_the_same_runs

.PHONY: run reproduce test test-all test-floors test-gpu lint bench venv

run: .venv/.base
	$(BIN)/moebench $(or $(ARGS),dataset=heart epsilon=2)

reproduce: .venv/.base
	$(BIN)/moebench experiment=table1 out=outputs/table1 $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n auto -m "not heavy and not gpu"

test-all: .venv/.test .venv/.test-all lint
	$(BIN)/pytest -q -n auto -m "not gpu"
	$(MAKE) test-floors

# numba's usual cache holds the kernels of one version of it at a time.
test-floors: export NUMBA_CACHE_DIR := $(abspath $(FLOORS))/kernels
# The test that is left out compares with runs.csv to the last bit, which pandas 2 does not read.
test-floors: $(FLOORS)/.installed
	$(FLOORS)/bin/pytest -q -n auto -m "not heavy" $(FLOOR_TESTS) \
		--deselect tests/test_estimator.py::test_the_same_rows_and_seed_give_the_command_lines_model
	$(FLOORS)/bin/pytest -q $(HEAVY_FLOOR_TESTS)

test-gpu: .venv/.test .venv/.test-all
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No CUDA device.')"
	$(BIN)/pytest -q -m gpu tests/engines

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m tests.speed.step
	$(BIN)/python -m tests.speed.batch
	$(BIN)/python -m tests.speed.own_parts
	$(BIN)/python -m tests.speed.fit
	$(BIN)/python -m tests.speed.routing
	$(BIN)/python -m tests.speed.regression
	$(BIN)/python -m tests.speed.scaling
	$(BIN)/python -m tests.speed.large_data
	$(BIN)/python -m tests.speed.classes
	$(BIN)/python -m tests.speed.predict
	$(BIN)/python -m tests.speed.start_up
	$(BIN)/python -m tests.speed.aggregation
	$(BIN)/python -m tests.speed.cuda

# A .venv that cannot serve is made again, unless it holds packages that someone may want.
venv:
	@$(BIN)/python $(SUPPORTED) && test -x $(BIN)/pip && exit; \
	$(or $(PYTHON),false) $(SUPPORTED) || { \
		echo "moebench needs Python 3.11, 3.12 or 3.13, but $(or $(PYTHON),python3) is" \
			"$$($(or $(PYTHON),python3) --version 2>&1)."; \
		echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.12"; exit 1; }; \
	if ls .venv/lib/*/site-packages 2>/dev/null | grep dist-info | grep -qvE '^(pip|setuptools|wheel)-'; \
	then echo "The Python in .venv is not 3.11, 3.12 or 3.13. Move or delete .venv."; exit 1; fi; \
	$(PYTHON) -m venv --clear .venv

.venv/.base: setup.cfg constraints.txt | venv
	$(INSTALL) --editable .
	touch $@

# A newer pyparsing warns about the oldest matplotlib, and some tests allow no warning.
$(FLOORS)/.installed: setup.cfg tests/floors.py | venv
	@$(FLOOR_PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' || { \
		echo "The floors need Python 3.11: make test-floors FLOOR_PYTHON=/path/to/python3.11"; exit 1; }
	$(FLOOR_PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python tests/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --constraint $(FLOORS)/floors.txt \
		--editable ".[joblib,optuna,slurm]" liac-arff openpyxl pytest pytest-xdist "pyparsing<3.3"
	touch $@

.venv/.test .venv/.test-all .venv/.bench: .venv/.%: .venv/.base
	$(INSTALL) --editable ".[$*]"
	touch $@
