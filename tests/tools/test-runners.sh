#!/usr/bin/env bash
# jest, vitest and nextest, whose summaries are counted, and an independent reader of signed statements.
set -euo pipefail
rm -rf "$TOOLS/test-runners" "$TOOLS/verifier" "$TOOLS/nextest"
micromamba create --yes --quiet --prefix "$TOOLS/nextest" --channel conda-forge cargo-nextest=0.9
npm install --prefix "$TOOLS/test-runners" --ignore-scripts --no-audit --no-fund --loglevel error jest@29.7.0 vitest@2.1.9
/usr/bin/python3 -m pip install --quiet --disable-pip-version-check --target "$TOOLS/verifier" \
  'securesystemslib[crypto]==1.3.1' in-toto-attestation==0.9.3
