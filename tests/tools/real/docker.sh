#!/usr/bin/env bash
# Debian's Docker Engine, unpacked and not installed.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq docker.io containerd runc
rm -rf "$TOOLS/docker"
for package in ./*.deb; do
  dpkg-deb --extract "$package" "$TOOLS/docker"
done
