#!/bin/sh
# The package holds a binary for each architecture, so that it needs no install script.
exec "$(readlink -f "$0")-$(uname -m)/palisade" "$@"
