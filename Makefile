# `make help` lists the targets. Each sets up what it needs in .venv, without root.

SYSTEM_PYTHON ?= python3
SUITE ?= dashboard
MODELS ?= all
HTML ?= report.html

PYTHON := .venv/bin/python
PYTEST := $(PYTHON) -m pytest -q -n 3 --dist worksteal
EVALQ := .venv/bin/evalq
ENV := .venv/.installed
DEV_ENV := .venv/.installed-dev

# Values reach the shell through the environment, so that a glob or a quote in one stays text.
export SUITE MODELS BUDGET REPEATS LIMIT RUN HTML
option = $(if $($(2)),--$(1) "$$$(2)")
switch = $(if $(filter-out 0 no false,$($(2))),--$(1))
run := $(if $(RUN),"$$RUN")

.DEFAULT_GOAL := help
.PHONY: help demo enqueue watch resume report test test-slow lint chaos bench harnesses live local-model

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(ENV)  ## The whole main job on 30 simulated models; needs no API key
	@$(EVALQ) run dashboard --models all --simulate --yes
	@$(EVALQ) report --html "$$HTML" > /dev/null

enqueue: $(ENV)  ## Start a run: MODELS= SUITE= BUDGET= REPEATS= LIMIT= SIMULATE=1 BATCH=1
	@$(EVALQ) enqueue "$$SUITE" --models "$$MODELS" $(call option,budget,BUDGET) \
		$(call option,repeats,REPEATS) $(call option,limit,LIMIT) \
		$(call switch,simulate,SIMULATE) $(call switch,batch,BATCH)

watch: $(ENV)  ## Follow the latest run, or RUN=
	@$(EVALQ) status $(run) --watch

resume: $(ENV)  ## Finish the latest run, or RUN=; BUDGET= raises its budget
	@$(EVALQ) resume $(run) $(call option,budget,BUDGET)

report: $(ENV)  ## Print the findings of the latest run, or RUN=, and write them to HTML=
	@$(EVALQ) report $(run) --html "$$HTML"

test: $(DEV_ENV)  ## Run the tests, except for the slow ones
	$(PYTEST) -m 'not slow'

test-slow: $(DEV_ENV)  ## Run the slow tests: browsers, failovers, whole suites, the manual's examples
	$(PYTEST) -m slow

lint: $(DEV_ENV)  ## Check format, lint, types, imports and the Lua
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	$(PYTHON) -m tests.lint_lua

chaos: $(DEV_ENV)  ## Kill workers and Redis at random, and check the books: SEEDS=20
	$(PYTHON) -m tests.chaos.storm --seeds $(or $(SEEDS),20)

bench: $(DEV_ENV)  ## Measure against the targets: ONLY= takes quick, or parts such as limits,cpu
	$(PYTHON) -m tests.bench $(ONLY)

harnesses: $(DEV_ENV)  ## Run the real Inspect, promptfoo, lm-eval and Kaggle SDK through evalq
	$(PYTHON) -m tests.harnesses $(ONLY)

live: $(ENV)  ## Run doctor and ten items for each API key that is set; spends under $1
	@$(PYTHON) deploy/live/check.py

local-model: $(ENV)  ## Serve a small real vision model, and have it read 14 panels
	deploy/local-model.sh

-include deploy/stack.mk

.venv/bin/uv:
	@$(SYSTEM_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "evalq needs Python 3.11 or later. Name one with SYSTEM_PYTHON=."; exit 2; }
	@echo "Setting up .venv" >&2
	@$(SYSTEM_PYTHON) -m venv .venv
	@$(PYTHON) -m pip install --quiet --quiet --disable-pip-version-check uv

$(ENV): pyproject.toml constraints.txt | .venv/bin/uv
	@.venv/bin/uv pip install --quiet --compile-bytecode --python $(PYTHON) -c constraints.txt -e '.[all]'
	@touch $@

$(DEV_ENV): $(ENV)
	@.venv/bin/uv pip install --quiet --compile-bytecode --python $(PYTHON) -c constraints.txt -e '.[dev]'
	@touch $@
