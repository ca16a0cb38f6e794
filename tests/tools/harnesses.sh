#!/usr/bin/env bash
# Claude Code, and a codex that leaves a command's directory out of its events.
# The tests start them only where loopback is the whole network.
set -euo pipefail
install() {
  mkdir -p "$TOOLS/$1"
  npm install --prefix "$TOOLS/$1" --ignore-scripts --no-audit --no-fund --save-exact "$2"
}
install claude @anthropic-ai/claude-code@2.1.358
install old-codex @openai/codex@0.153.4
cd "$TOOLS/claude"
ln -sf node_modules/@anthropic-ai/claude-code-linux-*/claude claude
