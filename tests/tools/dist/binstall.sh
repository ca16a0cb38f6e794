#!/usr/bin/env bash
# cargo-binstall, built from its crate.
set -euo pipefail
CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$TOOLS/binstall" cargo-binstall@1.20.0
