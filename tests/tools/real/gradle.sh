#!/usr/bin/env bash
# Gradle, which runs on the system's Java. This needs micromamba.
set -euo pipefail
rm -rf "$TOOLS/gradle"
micromamba create --yes --quiet --always-copy --no-deps --prefix "$TOOLS/gradle" --channel conda-forge gradle=9.3.1
