.PHONY: build dist test-dist test-fresh tools test lint lint-examples run bench stress compat corpus test-install test-kernels test-real

MACHINE := $(shell uname -m)

build:
	cargo build --release --locked

# Needs dpkg-deb, zip, and a C compiler for the other architecture; ARCHITECTURES=x86_64 builds one.
dist:
	packaging/dist.sh $(ARCHITECTURES)

tools:
	tests/tools.sh

test: tools
	tests/run.sh

lint: lint-examples
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo check --locked
	PATH=$(CURDIR)/$(LINTERS)/rust/bin:$$PATH cargo check --locked --target-dir $(LINTERS)/oldest
	$(LINTERS)/conda/bin/cargo-deny --locked check licenses sources
	cargo clippy --locked --no-default-features -- -D warnings
	cargo fmt --check --manifest-path examples/demo/Cargo.toml
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cp Cargo.lock fuzz/
	# Linting links nothing, so libFuzzer need not be built.
	CUSTOM_LIBFUZZER_PATH=/nonexistent/libfuzzer.a cargo clippy --manifest-path fuzz/Cargo.toml --target-dir "$${CARGO_TARGET_DIR:-target}" -- -D warnings
	$(LINTERS)/python/bin/ruff check --no-cache --ignore SIM115 tests
	$(LINTERS)/python/bin/ruff format --no-cache --check tests/corpus
	PYTHONPATH=$(LINTERS)/python python3 -m mypy --strict --cache-dir $(LINTERS)/cache tests/corpus
	cc -Wall -Wextra -Werror -fanalyzer -c -o /dev/null benches/overhead/floor.c
	git ls-files -z '*.sh' .ci/run 'packaging/debian/post*' | xargs -0 shellcheck --external-sources

run:
	cargo build --locked --quiet
	@examples/demo/run.sh "$${CARGO_TARGET_DIR:-target}/debug/palisade"

# Needs root, and a python3 that has the whole of its `test` package.
compat:
	cargo test --locked --test cli -- --ignored --nocapture --test-threads 3 compat::

# Needs root and micromamba, and installs Debian packages. PROJECT=NAME runs one.
corpus: build
	tests/corpus/run.py --binary "$${CARGO_TARGET_DIR:-target}/release/palisade" $(PROJECT)

# Times the binary that a release has. Needs root, dpkg-deb, zip, bubblewrap, curl, ripgrep and hyperfine, and an idle machine.
bench: tools
	tests/tools.sh real
	packaging/dist.sh $(MACHINE)
	PALISADE_BINARY=target/dist-work/$(MACHINE)/$(MACHINE)-unknown-linux-gnu/release/palisade \
		cargo bench --locked --no-fail-fast --bench overhead --bench evidence --bench redact --bench proxy

stress:
	cargo test --locked --test cli -- --ignored --nocapture stress::

# Real harnesses, runners, suites and a Docker engine, each in a network of its own. Needs root and micromamba.
test-real: tools
	tests/tools.sh real
	tests/run.sh --test cli -- --include-ignored real:: suites:: toolchains:: evidence::counts::

test-install:
	cargo test --locked --test cli -- --ignored install::

# Needs root, debootstrap, pipx and micromamba.
test-dist: dist tools
	tests/tools.sh dist
	tests/run.sh --test cli -- --ignored packages::
	tests/dist.sh

# The README's two commands, for an ordinary user in a minimal Debian. Needs root and debootstrap.
test-fresh:
	tests/fresh.sh

test-kernels:
	tests/kernels/run.sh

LINTERS := target/linters
OLDEST_RUST := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
PYTHON_SOURCE := examples/exec.py src/proxy/inspect/certifi.py

$(LINTERS)/installed: Makefile
	python3 -m pip install --quiet --upgrade --target $(LINTERS)/python ruff==0.17.8 mypy==2.5.0
	npm install --silent --no-save --prefix $(LINTERS) typescript@5.9.3 @types/node@20.19.0 oxlint@1.99.0
	micromamba create --yes --quiet --prefix $(CURDIR)/$(LINTERS)/conda --channel conda-forge cargo-deny=0.19.0
	micromamba create --yes --quiet --no-deps --prefix $(CURDIR)/$(LINTERS)/rust --channel conda-forge \
		rust=$(OLDEST_RUST) rust-std-$(MACHINE)-unknown-linux-gnu=$(OLDEST_RUST)
	touch $@

lint-examples: $(LINTERS)/installed
	$(LINTERS)/python/bin/ruff check --no-cache --extend-select ANN,B,I,UP $(PYTHON_SOURCE)
	$(LINTERS)/python/bin/ruff format --no-cache --check $(PYTHON_SOURCE)
	PYTHONPATH=$(LINTERS)/python python3 -m mypy --strict --cache-dir $(LINTERS)/cache $(PYTHON_SOURCE)
	$(LINTERS)/node_modules/.bin/oxlint --deny-warnings examples/exec.mjs integrations
	$(LINTERS)/node_modules/.bin/tsc --noEmit --strict --checkJs --module nodenext --target es2022 \
		--typeRoots $(LINTERS)/node_modules/@types --types node examples/exec.mjs integrations/codedecay.mjs
