.PHONY: build tools test lint run compat test-install test-kernels

build:
	cargo build --release --locked

tools:
	tests/tools.sh

test: tools
	cargo test --locked

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo check --locked
	cargo fmt --check --manifest-path examples/demo/Cargo.toml
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	RUSTFLAGS='--cfg fuzzing' cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target/fuzz-lint -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

run:
	cargo build --locked --quiet
	@examples/demo/run.sh "$${CARGO_TARGET_DIR:-target}/debug/palisade"

# Needs root, and a python3 that has its `test` package.
compat:
	cargo test --locked --test cli -- --ignored --nocapture --test-threads 3 compat::

test-install:
	cargo test --locked --test cli -- --ignored install::

test-kernels:
	tests/kernels/run.sh
