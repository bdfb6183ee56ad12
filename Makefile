# Keep these in line with python_requires in setup.cfg.
PYTHONS := python3 python3.13 python3.12 python3.11
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
PYTHON ?= $(shell for name in $(PYTHONS); do $$name $(SUPPORTED) && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run reproduce test test-all test-gpu lint bench venv

run: .venv/.base
	$(BIN)/moebench $(or $(ARGS),dataset=heart epsilon=2)

reproduce: .venv/.base
	$(BIN)/moebench experiment=table1 out=outputs/table1 $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n auto -m "not heavy and not gpu"

test-all: .venv/.test .venv/.test-all lint
	$(BIN)/pytest -q -n auto -m "not gpu"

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
	$(BIN)/python -m tests.speed.scaling
	$(BIN)/python -m tests.speed.classes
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

.venv/.test .venv/.test-all .venv/.bench: .venv/.%: .venv/.base
	$(INSTALL) --editable ".[$*]"
	touch $@
