#!/usr/bin/env bash
# Installs the pinned codex into target/tools/codex. The tests start it only where loopback is the whole network.
set -euo pipefail
version=0.177.3
prefix="$(dirname "$0")/../../target/tools/codex"
if ! grep -qs "\"version\": \"$version\"" "$prefix/node_modules/@openai/codex/package.json"; then
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --save-exact "@openai/codex@$version"
fi
