#!/usr/bin/env bash
# Runs the example's tests under the given palisade binary, in a throwaway home with a made-up key and token.
set -euo pipefail
binary=$(realpath "$1")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -r "$(dirname "$0")" "$stage/demo"

PATH=$(rustc --print sysroot)/bin:$PATH
DEMO_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
export DEMO_TOKEN HOME=$stage/home
unset "${!XDG_@}" "${!CARGO_@}" "${!RUSTUP_@}" "${!PALISADE_@}"
mkdir -p "$HOME/.ssh"
echo "a made-up key" > "$HOME/.ssh/id_ed25519"
cd "$stage/demo"

palisade() {
  printf '\n$ palisade %s\n' "$*"
  "$binary" "$@"
}
palisade run --explain --secret DEMO_TOKEN -- cargo test --lib -- --nocapture --test-threads 1
palisade audit show
palisade audit verify
