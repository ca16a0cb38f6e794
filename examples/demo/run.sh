#!/usr/bin/env bash
# Runs the example's tests under the given palisade binary, in a throwaway home with a made-up key and token.
set -euo pipefail
binary=$(realpath "$1")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -r "$(dirname "$0")" "$stage/demo"

path=$(rustc --print sysroot)/bin:$PATH
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
mkdir -p "$stage/home/.ssh" "$stage/home/.cargo"
echo "a made-up key" > "$stage/home/.ssh/id_ed25519"
cd "$stage/demo"

palisade() {
  printf '\n$ palisade %s\n' "$*"
  env -i HOME="$stage/home" PATH="$path" TERM="${TERM:-dumb}" DEMO_TOKEN="$token" "$binary" "$@"
}
palisade run --explain --secret DEMO_TOKEN -- cargo test --lib -- --nocapture --test-threads 1
palisade audit show
palisade audit verify
