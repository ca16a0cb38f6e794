#!/usr/bin/env bash
# A cargo home with a warm registry, a project that needs tokio, and tempfile's source with its tests.
set -euo pipefail
tempfile=3.27.0
rm -rf "$TOOLS/rust"
mkdir -p "$TOOLS/rust/project/src"
cd "$TOOLS/rust"
touch project/src/lib.rs
cat > project/Cargo.toml <<MANIFEST
[workspace]

[package]
name = "project"
edition = "2021"

[dependencies]
tokio = { version = "=1.55.0", features = ["net", "process", "rt"] }

# Fetched, and never built.
[target.'cfg(any())'.dependencies]
tempfile = "=$tempfile"
MANIFEST
fetch() { CARGO_HOME=$PWD/home cargo fetch --quiet --manifest-path "$1/Cargo.toml"; }
fetch project
cp -r home/registry/src/*/"tempfile-$tempfile" tempfile
printf '\n[workspace]\n' >> tempfile/Cargo.toml
fetch tempfile
chmod -R go+rX .
