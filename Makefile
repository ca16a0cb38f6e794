.PHONY: build tools test

build:
	cargo build --release --locked

tools:
	tests/tools.sh

test: tools
	cargo test --locked
