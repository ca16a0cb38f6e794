#!/usr/bin/env bash
# Testcontainers for Python and for Node, with a client of Redis for each.
set -euo pipefail
place=$TOOLS/testcontainers
rm -rf "$place"
mkdir -p "$place"
/usr/bin/python3 -m pip install --quiet --target "$place/python" testcontainers==4.15.0 redis==8.2.1
npm install --silent --ignore-scripts --no-save --prefix "$place" testcontainers@12.2.2 @testcontainers/redis@12.2.1 redis@6.4.0
