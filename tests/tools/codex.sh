#!/usr/bin/env bash
# Installs the pinned codex. The tests start it only where loopback is the whole network.
set -euo pipefail
prefix="$(dirname "$0")/../../target/tools/codex"
mkdir -p "$prefix"
npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --save-exact @openai/codex@0.177.3
