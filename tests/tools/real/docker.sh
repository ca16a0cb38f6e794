#!/usr/bin/env bash
# Debian's Docker Engine, unpacked and not installed.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq docker.io containerd runc iptables libip4tc2 libip6tc2 libxtables12
rm -rf "$TOOLS/docker"
for package in ./*.deb; do
  dpkg-deb --extract "$package" "$TOOLS/docker"
done
# The engine needs it for the names of containers.
cat > "$TOOLS/docker/usr/sbin/iptables" << 'END'
#!/bin/sh
here=$(dirname "$0")
libraries=$here/../lib/$(uname -m)-linux-gnu
LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables exec "$here/xtables-legacy-multi" iptables "$@"
END
chmod +x "$TOOLS/docker/usr/sbin/iptables"
