# Each target makes its own environment in .venv, so Python and make are all that is needed.
PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test

demo: $(VENV)/.installed
	$(VENV)/bin/python -m mrcjax.decode_sweep --sweep zones,layers

test: $(VENV)/.installed
	$(VENV)/bin/python -m pytest -q -n 2 --dist worksteal --ignore tests/reference -m "not slow"

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q -c constraints.txt -e ".[test]"
	touch $@
