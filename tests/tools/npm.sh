#!/usr/bin/env bash
# An npm that can be moved into a test's home. Debian's is spread over the system.
set -euo pipefail
rm -rf "$TOOLS/npm"
npm install --prefix "$TOOLS/npm" --ignore-scripts --no-audit --no-fund --loglevel error npm@10.9.2
