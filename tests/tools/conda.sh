#!/usr/bin/env bash
# Go and mise, from conda-forge. This needs micromamba.
set -euo pipefail
rm -rf "$TOOLS/conda"
micromamba create --yes --quiet --prefix "$TOOLS/conda" --channel conda-forge go-nocgo=1.26.3 mise=2026.4.3
