#!/usr/bin/env bash
# Fetches the outside tools that the tests use into target/tools. It needs no root.
# Each script in tests/tools/ pins its versions, and runs again only when it has changed.
# With `real` or `dist`, it fetches those of `make test-real` or `make test-dist`.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
export TOOLS=$PWD/target/tools
mkdir -p "$TOOLS"
for script in tests/tools/"${1:-.}"/*.sh; do
  fetched=$TOOLS/.$(basename "$script")
  if ! cmp -s "$script" "$fetched"; then
    echo "running $script"
    if bash "$script"; then
      cp "$script" "$fetched"
    elif [[ ${CI:-} == true ]]; then
      exit 1
    else
      echo "$script failed; the tests that need it will be skipped" >&2
    fi
  fi
done
