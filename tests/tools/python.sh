#!/usr/bin/env bash
# uv, wheels for the system's Python, and click's source with its tests.
set -euo pipefail
click=8.3.1
work=$(mktemp -d "$TOOLS/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
/usr/bin/python3 -m venv "$work/venv"
pip() { "$work/venv/bin/pip" --quiet --disable-pip-version-check "$@"; }
pip install uv==0.13.15
pip download --dest "$work/python/wheels" pytest==9.0.2 pytest-cov==7.1.0 "click==$click" pre-commit==4.7.0 flit-core==3.12.0
pip download --dest "$work/python/wheels" requests==2.34.2
pip download --dest "$work/python/wheels" pip==25.2 setuptools==80.9.0
pip download --dest "$work/python/wheels" setuptools==75.0.0
pip download --dest "$work" --no-deps --no-binary click "click==$click"
mkdir "$work/python/click"
tar -xf "$work/click-$click.tar.gz" -C "$work/python/click" --strip-components 1 --no-same-owner
mv "$work/venv/bin/uv" "$work/python"
rm -rf "$TOOLS/python"
mv "$work/python" "$TOOLS"
