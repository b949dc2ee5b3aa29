# make run       pysme beside NumPy on this machine
# make quick     builds only BACKENDS and TYPES, and runs the tests in ARGS on them
# make test      linters, Zig tests, pytest, and SME2 under emulation
# make test-all  also other versions, packaging, safety checks, the macOS audit and every emulated profile
# make bench     the whole benchmark suite; ARGS go to `pysme bench`
# make profile   the SME profiler; try ARGS=--help
# make format    rewrites the sources as the linters want them

BIN := .venv/bin
ZIG := $(BIN)/python -m ziglang
ZIG_SOURCES := build.zig zsrc bench scripts
C_SOURCES := $(shell find csrc bench tests -name '*.c' -o -name '*.h' -o -name '*.cpp')
NATIVE_SOURCES := build.zig setup.py scripts/trim_exports.zig $(shell find csrc zsrc -type f)
PYTEST := -m pytest -q -n 2 --dist worksteal
# Set if there is no .venv, or if an unsuitable Python made it.
NEW_VENV := $(shell scripts/find-python $(BIN)/python >/dev/null 2>&1 || echo new-venv)

# Zig first compiles its own build runner: optimising that would take two minutes.
export ZIG_DEBUG_CMD = 1

.PHONY: run quick test test-all lint test-native test-emulated test-slow test-safe test-profiles
.PHONY: test-newest test-oldest test-mkl programs emulator bench profile format new-venv

run: .venv/built
	$(BIN)/python -m pysme bench --group tour --threads 1 10

BACKENDS ?= portable
TYPES ?= f32
QUICK_TESTS = $(PYTEST) -m "not host and not slow" $(or $(ARGS),tests/driver/test_properties.py tests/driver/test_routes.py)
QUICK_FLAGS = -Dbackends=$(BACKENDS) -Dtypes=$(TYPES)

# An Arm backend runs under emulation, unless the host has it.
quick:
	@test -e .venv/ready || $(MAKE) .venv/ready
	@if echo $(BACKENDS) | grep -qE 'sme2|neon' && ! $(BIN)/python -m pysme info --json | grep -q '"backend": "$(BACKENDS)"'; \
	then _PYSME_ZIG_FLAGS="$(QUICK_FLAGS)" scripts/test-emulated m4pro $(QUICK_TESTS); \
	else scripts/with-build quick "$(QUICK_FLAGS)" $(QUICK_TESTS); fi

# Each set-up has long stretches on one core, so the two go side by side.
test: .venv/created
	@$(MAKE) --no-print-directory -j 2 lint programs emulator
	@$(MAKE) --no-print-directory test-native test-emulated

test-all: test test-newest test-oldest test-mkl test-slow test-safe test-profiles

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(ZIG) fmt --check $(ZIG_SOURCES)
	@echo 'No Zig line may pass 120 columns:' && ! grep -rnE '^.{121}' --include='*.zig' $(ZIG_SOURCES)
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

programs: .venv/built
	$(ZIG) build test install ladder test-programs

emulator: .venv/created
	scripts/test-emulated ""

test-native: programs .venv/ready
	$(BIN)/python $(PYTEST) -m "not slow"

test-emulated: .venv/built .venv/ready
	scripts/test-emulated m4pro $(PYTEST) -m "brief and not slow"

test-slow: .venv/built .venv/ready
	$(BIN)/python $(PYTEST) -m slow

# The tests of the patch and of the API, on other versions of Python, NumPy, SciPy and BLAS.
API_TESTS := patch/test_patch*.py patch/test_run.py linalg \
	$(patsubst %,api/test_%.py,matmul types mixed stacks tensors blas) $(patsubst %,weights/test_%.py,packed narrow linear)
test-newest test-oldest test-mkl: test-%: .venv/built
	$(BIN)/python scripts/versions.py $* $(PYTEST) -m "not slow" --cases 100 $(API_TESTS:%=tests/%)

test-safe: .venv/built .venv/ready
	scripts/with-build safe "test --release=safe" $(PYTEST) -m "not host"

test-profiles: .venv/built .venv/ready
	scripts/test-emulated "m4 m5max svl128 svl2048 neon" $(PYTEST) -m brief
	scripts/test-emulated m4pro $(PYTEST) -m "slow or not brief"

bench: .venv/built .venv/ready
	$(BIN)/python -m pysme bench $(or $(ARGS),--group all)

profile: .venv/built .venv/ready
	$(BIN)/python -m bench.profiler $(ARGS)

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(ZIG) fmt $(ZIG_SOURCES)
	@$(BIN)/clang-format -i $(C_SOURCES)

.venv/created: pyproject.toml $(NEW_VENV)
	$(if $(NEW_VENV),@python=$$(scripts/find-python $(PYTHON)) && "$$python" -m venv --clear .venv)
	$(BIN)/pip install -q -U 'pip>=25.1' 'setuptools>=77' 'pybind11>=2.13' 'numpy>=2' ziglang==0.17.1
	touch $@

.venv/built: .venv/created $(NATIVE_SOURCES)
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@

.venv/ready: .venv/created | .venv/built
	$(BIN)/pip install -q --group dev
	touch $@
