#!/usr/bin/env bash
# minimist, whose package holds its tests, and what runs them.
set -euo pipefail
rm -rf "$TOOLS/node"
npm install --prefix "$TOOLS/node" --ignore-scripts --no-audit --no-fund --loglevel error \
  minimist@1.2.8 tape@5.9.0 nyc@17.1.0
