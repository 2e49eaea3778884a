PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test lint browser system-browser image test-gpu test-gpu-training

demo: .venv/demo-installed
	@$(BIN)/python examples/demo.py out
	@echo "Open the report: $(CURDIR)/out/demo.html"

# The allocator keeps the memory that it frees, which spares the trainings many page faults.
test: export MALLOC_TRIM_THRESHOLD_ := 4000000000
test: export MALLOC_MMAP_THRESHOLD_ := 2000000000
test:
	$(MAKE) --jobs 2 lint browser
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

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

# With the machine's own Python and torch. It installs nothing, and names any package that it lacks.
test-gpu-training:
	$(PYTHON) benchmarks/gpu_training.py

test-gpu: .venv/dev-installed
	$(INSTALL) ".[cuda]"
	PROTOSERVE_REQUIRE_GPU=1 $(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/gpu.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	@touch $@
