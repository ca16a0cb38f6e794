#!/usr/bin/env bash
# The body of action.yml. Its inputs arrive as variables, and none is evaluated here.
set -euo pipefail

token=${INPUT_TOKEN:-}
unset INPUT_TOKEN

# Takes literal text only: an input could carry a workflow command.
fail() {
  printf '::error title=Palisade::%s\n' "$1" >&2
  printf 'status=error\nexit-code=125\n' >>"$GITHUB_OUTPUT"
  exit 125
}

find_program() {
  program=${INPUT_BINARY:-}
  [[ -z $program ]] || return 0
  if program=$(command -v palisade) && [[ $(realpath "$program") != "$(realpath "$GITHUB_WORKSPACE")"/* ]]; then
    return
  fi
  program=$RUNNER_TEMP/palisade-build/release/palisade
  # Cargo takes settings from its current directory, so it must not run in the workspace.
  [[ -x $program ]] ||
    (cd "$GITHUB_ACTION_PATH" && cargo build --quiet --release --locked --target-dir "$RUNNER_TEMP/palisade-build") ||
    fail "cannot build Palisade; install Rust first, or set the binary input"
}

# Makes sure that the checkout holds the commit $1, and prints its id. Git runs in a repository of
# our own that shares only the objects: an earlier command may have written the checkout's config.
fetch_policy() (
  root=$(pwd -P)
  until [[ -e $root/.git || -z $root ]]; do root=${root%/*}; done
  objects=$root/.git/objects
  [[ -d $objects && -z $(find "$root/.git" -maxdepth 2 -type l '(' -name .git -o -path "*/.git/objects*" ')' -print -quit) ]] || exit 1
  scratch=$(mktemp -d "$RUNNER_TEMP/palisade-git.XXXXXX") && cd "$scratch" && git init --quiet --bare || exit 1
  export GIT_DIR=$scratch GIT_OBJECT_DIRECTORY=$objects GIT_TERMINAL_PROMPT=0
  if [[ $1 =~ ^[0-9a-f]{40}$ ]] && git rev-parse --quiet --verify "$1^{commit}"; then
    exit
  fi
  if [[ -n $token ]]; then
    basic=$(printf 'x-access-token:%s' "$token" | base64 -w0)
    export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.$GITHUB_SERVER_URL/.extraheader
    export GIT_CONFIG_VALUE_0="Authorization: Basic $basic"
  fi
  # No collection: to this repository, all of the checkout's objects look like garbage.
  git fetch --quiet --no-auto-gc --no-tags --depth=1 -- "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$1" &&
    git rev-parse --verify 'FETCH_HEAD^{commit}'
)

read -r -d '' -a names <<<"${INPUT_COMMANDS:-}" || true
for name in "${names[@]}"; do
  [[ $name != -* ]] || fail "the commands input takes names; put flags in the options input"
done
if [[ ${INPUT_RUN:-} =~ [^[:space:]] ]]; then
  ((${#names[@]} == 0)) || fail "set either the run input or the commands input"
  request=(-- bash -e -o pipefail -c "$INPUT_RUN")
elif ((${#names[@]})); then
  request=("${names[@]}")
else
  request=(--all)
fi

xargs -r printf '%s\0' <<<"${INPUT_OPTIONS:-}" &>/dev/null || fail "the options input has an unmatched quote"
mapfile -d '' -t options < <(xargs -r printf '%s\0' <<<"${INPUT_OPTIONS:-}")

find_program
if [[ -n ${INPUT_CONFIG_REF:-} ]]; then
  commit=$(fetch_policy "$INPUT_CONFIG_REF") ||
    fail "cannot fetch config-ref; check out the repository first, and check the token input"
  options=(--config-ref "$commit" "${options[@]}")
fi

exec "$program" run "${options[@]}" "${request[@]}"
