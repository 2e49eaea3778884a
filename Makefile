PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
BUNDLE ?= ecg
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable

.PHONY: demo test test-release pytest scorecard scorecard-slow results lint browser system-browser firefox image test-gpu test-gpu-training

demo: .venv/demo-installed
	@$(BIN)/python examples/demo.py out
	@echo "Open the report: $(CURDIR)/out/demo.html"

# The allocator keeps the memory that it frees, which spares the trainings many page faults.
export MALLOC_TRIM_THRESHOLD_ := 4000000000
export MALLOC_MMAP_THRESHOLD_ := 2000000000
# Without cached bytecode, each process that imports torch compiles it again.
unexport PYTHONDONTWRITEBYTECODE

test:
	$(MAKE) --jobs 2 lint pytest MARKS="not release"

test-release: firefox
	PROTOSERVE_THOROUGH=1 $(MAKE) pytest MARKS="release or hypothesis"

# Three processes keep two cores busy, since many tests wait for a server or a page.
pytest: browser web/node_modules
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "$(MARKS)" --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# `make scorecard BUNDLE=candidate` sets a bundle beside the shipped one. `ARGS=--help` lists the options.
scorecard: .venv/dev-installed
	PYTHONPATH=benchmarks $(BIN)/python -m scorecard $(BUNDLE) --data $(DATA) $(ARGS)

scorecard-slow: .venv/dev-installed
	PYTHONPATH=benchmarks $(BIN)/python -m scorecard $(BUNDLE) --data $(DATA) --slow $(ARGS)

# Writes the benchmarks' results into the manual.
results: .venv/dev-installed
	$(BIN)/python benchmarks/tables.py

lint: .venv/dev-installed web/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix web run --silent lint

web/node_modules: web/package-lock.json
	npm --prefix web ci --silent --no-audit
	@touch $@

# Builds a Bento's image and runs it. It needs root, buildah and mmdebstrap.
image: .venv/dev-installed
	$(BIN)/python benchmarks/image.py

# The system's Chromium where there is one or root can add it, and Playwright's own otherwise.
browser: system-browser .venv/dev-installed
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium

system-browser:
	@if ! command -v chromium >/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; \
	fi

firefox:
	@if ! { command -v firefox-esr || command -v firefox; } >/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && apt-get install -y -qq --no-install-recommends firefox-esr; \
	fi

# With the machine's own Python and torch. It installs nothing, and names any package that it lacks.
test-gpu-training:
	$(PYTHON) benchmarks/gpu_training.py

test-gpu: .venv/dev-installed
	$(INSTALL) ".[cuda]"
	PROTOSERVE_REQUIRE_GPU=1 $(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/gpu.py

# uv installs much faster than pip. pip fetches torch, so that its settings choose the build.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps --constraint constraints.txt torch uv

.venv/%-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) ".[$*]"
	@touch $@
