#!/usr/bin/env bash
# act and gitlab-ci-local, with the Node.js that the latter needs. This needs micromamba.
set -euo pipefail
rm -rf "$TOOLS/runners"
micromamba create --yes --quiet --always-copy --prefix "$TOOLS/runners" --channel conda-forge act=0.2.87 nodejs=22
npm install --prefix "$TOOLS/runners/gitlab" --ignore-scripts --no-audit --no-fund --save-exact gitlab-ci-local@4.75.1
