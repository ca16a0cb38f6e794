#!/usr/bin/env bash
# The body of action.yml. Its inputs arrive as variables, and none is evaluated here.
# With `locate`, it only fetches the program, and says which caches to restore.
set -euo pipefail

token=${INPUT_TOKEN:-}
unset INPUT_TOKEN
export -n ACTION_REPOSITORY
action=$(realpath "$(dirname "$0")/..")

# Takes literal text only: an input could carry a workflow command.
fail() {
  printf '::error title=Palisade::%s\n' "$1" >&2
  printf 'status=error\nexit-code=125\n' >>"$GITHUB_OUTPUT"
  exit 125
}

# A digest of all that goes into the program.
source_id() (
  cd "$action"
  find Cargo.toml Cargo.lock build.rs sandbox-profiles src -type f -print0 | LC_ALL=C sort -z |
    xargs -0 sha256sum | sha256sum | cut -c1-32
)

# Puts this action's own release at $1, or says why not.
download() (
  refuse() {
    printf '::%s title=Palisade::%s, so Palisade is built from source\n' "$1" "$2" >&2
    exit 1
  }
  [[ -n ${INPUT_RELEASES:-}${ACTION_REPOSITORY:-} ]] || exit 1
  version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' "$action/Cargo.toml")
  name=palisade-$version-$(uname -m)-linux
  url=${INPUT_RELEASES:-$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download}/v$version
  scratch=$(mktemp -d "$RUNNER_TEMP/palisade-download.XXXXXX") && cd "$scratch" || exit 1
  trap 'rm -rf "$scratch"' EXIT
  for file in SHA256SUMS "$name.tar.gz"; do
    curl --fail --silent --location --retry 2 --max-time 120 --output "$file" --url "$url/$file" ||
      refuse notice "there is no release to download"
  done
  grep -qxF "$(sha256sum "$name.tar.gz")" SHA256SUMS || refuse warning "the release does not match its checksum"
  # A checksum shows only that the file is whole. This shows which workflow built it.
  if [[ -z ${INPUT_RELEASES:-} ]] && command -v gh > /dev/null; then
    GH_TOKEN=$token gh attestation verify "$name.tar.gz" --repo "$ACTION_REPOSITORY" \
      --signer-workflow "$ACTION_REPOSITORY/.github/workflows/release.yml" &> /dev/null ||
      refuse warning "the release's provenance cannot be verified"
  fi
  tar -xf "$name.tar.gz" --no-same-owner "$name/bin/palisade" "$name/share/doc/palisade/source-id" ||
    refuse warning "the release cannot be unpacked"
  [[ $(< "$name/share/doc/palisade/source-id") == "$id" ]] || refuse notice "this commit of the action is no release"
  install -D "$name/bin/palisade" "$1"
)

# Sets `program`. It is not there yet if it has to be built.
locate_program() {
  program=${INPUT_BINARY:-}
  [[ -z $program ]] || return 0
  if program=$(command -v palisade) && [[ $(realpath "$program") != "$(realpath "$GITHUB_WORKSPACE")"/* ]]; then
    return
  fi
  id=$(source_id)
  program=${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}/palisade/$id/$(uname -m)/palisade
  local tried=$RUNNER_TEMP/palisade-no-release-$id
  [[ -x $program || -e $tried ]] || download "$program" || touch "$tried"
}

build_program() {
  local target=$RUNNER_TEMP/palisade-build
  # Cargo takes settings from its current directory, so it must not run in the workspace.
  if ! (cd "$action" && cargo build --quiet --release --locked --target-dir "$target") ||
    ! install -D "$target/release/palisade" "$program.$$" || ! mv "$program.$$" "$program"; then
    fail "cannot build Palisade; install Rust first, or set the binary input"
  fi
}

# Where AppArmor keeps namespaces from programs without a profile, gives one to a copy that only root can replace.
allow_namespaces() {
  local copy=/usr/lib/palisade/palisade original
  [[ ${INPUT_APPARMOR:-true} != false && ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || return 0
  [[ $(sysctl -n kernel.apparmor_restrict_unprivileged_userns) == 1 ]] && original=$(command -v "$program") || return 0
  if sudo -n install -D -o root -g root -m 755 "$original" "$copy" && cmp "$original" "$copy" &&
    "$copy" doctor --apparmor-profile | sudo -n apparmor_parser --replace --skip-cache; then
    program=$copy
  fi
} &> /dev/null

# Makes sure that the checkout holds the commit $1, and prints its id. Git runs in a repository of
# our own that shares only the objects: an earlier command may have written the checkout's config.
fetch_policy() (
  root=$(pwd -P)
  until [[ -e $root/.git || -z $root ]]; do root=${root%/*}; done
  objects=$root/.git/objects
  [[ -d $objects && -z $(find "$root/.git" -maxdepth 2 -type l '(' -name .git -o -path "*/.git/objects*" ')' -print -quit) ]] || exit 1
  scratch=$(mktemp -d "$RUNNER_TEMP/palisade-git.XXXXXX") && cd "$scratch" || exit 1
  format=$(git config --file "$root/.git/config" extensions.objectformat) || format=sha1
  GIT_DEFAULT_HASH=$format git init --quiet --bare || exit 1
  export GIT_DIR=$scratch GIT_OBJECT_DIRECTORY=$objects GIT_TERMINAL_PROMPT=0
  if [[ -n $token ]]; then
    basic=$(printf 'x-access-token:%s' "$token" | base64 -w0)
    export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.$GITHUB_SERVER_URL/.extraheader
    export GIT_CONFIG_VALUE_0="Authorization: Basic $basic"
  fi
  # No collection: to this repository, all of the checkout's objects look like garbage.
  fetch() { git fetch --quiet --no-auto-gc --no-tags "$@"; }
  origin=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
  if ! [[ $1 =~ ^([0-9a-f]{40}|[0-9a-f]{64})$ ]] || ! commit=$(git rev-parse --quiet --verify "$1^{commit}"); then
    fetch --depth=1 -- "$origin" "$1" && commit=$(git rev-parse --verify 'FETCH_HEAD^{commit}') || exit 1
  fi
  # A partial clone has the commit, and only some of its files.
  lacking=$(git rev-list --objects --no-walk --missing=print "$commit" | sed -n 's/^?//p') || exit 1
  [[ -z $lacking ]] || fetch --stdin -- "$origin" <<< "$lacking" || exit 1
  echo "$commit"
)

# Names the cache of what sandboxed commands download and build, once in a job. On other events, a stranger's code
# can run with the right to save the default branch's caches.
name_work_cache() {
  local named=$RUNNER_TEMP/palisade-cache-named
  [[ ${INPUT_CACHE:-true} != false && ! -e $named ]] || return 0
  [[ ${GITHUB_EVENT_NAME:-} =~ ^(push|pull_request|merge_group|schedule|workflow_dispatch)$ ]] || return 0
  touch "$named"
  printf 'work-path=%s\nwork-key=%s\n' "${XDG_CACHE_HOME:-$HOME/.cache}/palisade" \
    "palisade-work-$(uname -m)-${GITHUB_JOB:-job}-" >> "$GITHUB_OUTPUT"
}

prepare_program() {
  locate_program
  [[ -n ${INPUT_BINARY:-} || -x $program ]] || build_program
  allow_namespaces
}

case ${1:-} in
  source-id)
    source_id
    exit
    ;;
  locate)
    locate_program
    if [[ -n ${id:-} && ! -x $program ]]; then
      # A build needs the C library that it was linked with.
      system=$(getconf GNU_LIBC_VERSION 2> /dev/null | tr -cd '0-9.') || true
      printf 'cache-path=%s\ncache-key=%s\n' "${program%/*}" "palisade-$id-$(uname -m)-$system" >> "$GITHUB_OUTPUT"
    fi
    name_work_cache
    exit
    ;;
esac

if [[ ${INPUT_INSTALL_ONLY:-false} != false ]]; then
  prepare_program
  mkdir -p "$RUNNER_TEMP/palisade-bin"
  ln -sf "$(realpath "$(command -v "$program")")" "$RUNNER_TEMP/palisade-bin/palisade"
  echo "$RUNNER_TEMP/palisade-bin" >> "$GITHUB_PATH"
  exit
fi

read -r -d '' -a names <<<"${INPUT_COMMANDS:-}" || true
for name in "${names[@]}"; do
  [[ $name != -* ]] || fail "the commands input takes names; put flags in the options input"
done
if [[ ${INPUT_RUN:-} =~ [^[:space:]] ]]; then
  ((${#names[@]} == 0)) || fail "set either the run input or the commands input"
  # The runner has pasted secrets into it, so it must not be part of the command.
  script=$(mktemp "$RUNNER_TEMP/palisade-step.XXXXXX")
  printf '%s\n' "$INPUT_RUN" > "$script"
  request=(--script "$script")
elif ((${#names[@]})); then
  request=("${names[@]}")
else
  request=(--all)
fi

xargs -r printf '%s\0' <<<"${INPUT_OPTIONS:-}" &>/dev/null || fail "the options input has an unmatched quote"
mapfile -d '' -t options < <(xargs -r printf '%s\0' <<<"${INPUT_OPTIONS:-}")

prepare_program
if [[ -n ${INPUT_CONFIG_REF:-} ]]; then
  commit=$(fetch_policy "$INPUT_CONFIG_REF") ||
    fail "cannot fetch config-ref; check out the repository first, and check the token input"
  options=(--config-ref "$commit" "${options[@]}")
fi

# The command is given what a plain step would have.
unset INPUT_{RUN,COMMANDS,OPTIONS,CONFIG_REF,BINARY,RELEASES,APPARMOR,TOKEN,INSTALL_ONLY} ACTION_REPOSITORY
exec "$program" run "${options[@]}" "${request[@]}"
