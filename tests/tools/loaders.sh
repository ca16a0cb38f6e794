#!/usr/bin/env bash
# The libraries with which applications read their settings.
set -euo pipefail
rm -rf "$TOOLS/loaders"
work=$(mktemp -d "$TOOLS/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
/usr/bin/python3 -m venv "$work/venv"
"$work/venv/bin/pip" --quiet --disable-pip-version-check install --target "$work/loaders" python-dotenv==1.1.1 PyYAML==6.0.2
npm install --prefix "$work/loaders" --ignore-scripts --no-audit --no-fund --loglevel error dotenv@16.6.1
mv "$work/loaders" "$TOOLS"
