#!/usr/bin/env bash
# Fetches the outside tools that the tests use into target/tools.
set -euo pipefail
mkdir -p "$(dirname "$0")/../target/tools"
