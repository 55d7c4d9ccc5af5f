PYTHON ?= python3
CORES ?= all
RUN = .venv/bin/python -m

VERSION := $(shell cat .python-version)
# The first of these that is the version for which the lock has wheels.
SUITABLE = $(firstword $(foreach name,$(PYTHON) python$(VERSION),$(shell \
	$(name) -V 2>&1 | grep -q '^Python $(VERSION)\.' && echo $(name))))
# Two small packages of Snakemake's have no wheel. Both run as plain Python, so nothing is compiled.
WHEELS = --only-binary :all: --no-binary connection-pool --no-binary immutables
NO_COMPILER = CC=true

.PHONY: study test lint test-versions test-conda test-cluster benchmark

study: .venv/ready
	$(RUN) snakemake --cores $(CORES)

test: .venv/ready
	$(RUN) pytest -q -n auto --dist worksteal

lint: .venv/ready
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	.venv/bin/lint-imports
	.venv/bin/snakefmt --check Snakefile workflow
	$(RUN) snakemake --lint

test-versions: .venv/ready
	$(RUN) venv --clear .venv/uv
	.venv/uv/bin/pip install --quiet uv
	set -e; for resolution in lowest-direct highest; do \
		$(RUN) venv --clear .venv/$$resolution; \
		install=".venv/uv/bin/uv pip install --quiet --python .venv/$$resolution $(WHEELS)"; \
		$(NO_COMPILER) $$install --no-binary trigdesign --resolution $$resolution --editable '.[slurm]'; \
		$$install --requirements pyproject.toml --extra dev; \
		.venv/$$resolution/bin/python -m pytest -q -n auto --dist worksteal; \
	done

test-conda: .venv/ready
	$(RUN) pytest -q -m conda

test-cluster: .venv/ready
	tests/with-slurm $(RUN) pytest -q -m cluster

benchmark: .venv/ready
	$(RUN) benchmarks

.venv/ready: requirements.lock pyproject.toml .python-version
	$(or $(SUITABLE),$(error Python $(VERSION) is needed. Install it, or name it: make PYTHON=/path/to/python$(VERSION))) -m venv --clear .venv
	$(NO_COMPILER) $(RUN) pip install --quiet $(WHEELS) --requirement requirements.lock
	$(RUN) pip install --quiet --no-deps --no-build-isolation --editable .
	$(RUN) compileall -q src
	.venv/bin/python -c 'import trigdesign as t; s = t.Trigonometric(5); t.learning_curve(s, t.sample("two_stage", s, 99))'
	touch $@
