#!/usr/bin/env bash
# Builds a release's files in target/dist: for each architecture an archive, a Debian package and a wheel; one npm
# package for them all; and SHA256SUMS.
# Usage: dist.sh [ARCHITECTURE...]
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
source packaging/toolchain.sh
(($#)) || set -- x86_64 aarch64
version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' Cargo.toml)
description=$(sed -n 's/^description = "\(.*\)"/\1/p' Cargo.toml)
dist=$PWD/target/dist
work=$PWD/target/dist-work
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2> /dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# Prints the path of a binary that needs no C library.
build() (
  use_toolchain "$1" >&2
  export "CARGO_TARGET_${1^^}_UNKNOWN_LINUX_GNU_RUSTFLAGS=-C target-feature=+crt-static"
  env -u RUSTFLAGS cargo build --release --locked --target "$target" --target-dir "$work/$1" >&2
  echo "$work/$1/$target/release/palisade"
)

# Lays out under the prefix $2 the binary $1, and all that goes with it.
lay_out() {
  local prefix=$2 share=$2/share
  install -D "$1" "$prefix/bin/palisade"
  mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/palisade}
  "$native" man | gzip -9n > "$share/man/man1/palisade.1.gz"
  "$native" completions bash > "$share/bash-completion/completions/palisade"
  "$native" completions zsh > "$share/zsh/site-functions/_palisade"
  "$native" completions fish > "$share/fish/vendor_completions.d/palisade.fish"
  cp -r README.md LICENSE-APACHE LICENSE-MIT docs "$share/doc/palisade"
  cp packaging/copyright "$share/doc/palisade"
  bash integrations/github-action.sh source-id > "$share/doc/palisade/source-id"
}

# Prints the template $1 for the architecture $2.
fill_in() {
  sed "s/@VERSION@/$version/; s/@DESCRIPTION@/$description/; s/@ARCHITECTURE@/$2/" "$1"
}

# Packs the staged directory $1 into the file $2, with the same bytes each time.
pack() {
  tar -C "$work/stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$1" |
    gzip -9n > "$dist/$2"
}

archive() {
  local name=palisade-$version-$1-linux
  lay_out "$2" "$work/stage/$name"
  pack "$name" "$name.tar.gz"
}

debian_package() {
  local root=$work/stage/deb-$1 architecture
  architecture=$(debian_name "$1")
  lay_out "$2" "$root/usr"
  mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
  mkdir "$root/usr/share/palisade"
  sed 's|/usr/local/bin/palisade|/usr/bin/palisade|' sandbox-profiles/palisade.apparmor > "$root/usr/share/palisade/apparmor"
  install -D -t "$root/DEBIAN" packaging/debian/{postinst,postrm}
  fill_in packaging/debian/control "$architecture" |
    sed "s/@SIZE@/$(du -sk --apparent-size "$root/usr" | cut -f1)/" > "$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zxz --build "$root" "$dist/palisade_${version}_$architecture.deb" > /dev/null
}

# The binary is the wheel's one script, so no interpreter starts before it.
wheel() (
  local name=palisade_sandbox-$version root=$work/stage/wheel-$1 file digest
  local info=$name.dist-info
  install -D "$2" "$root/$name.data/scripts/palisade"
  install -D -m 644 -t "$root/$info/licenses" LICENSE-APACHE LICENSE-MIT
  { fill_in packaging/wheel/METADATA "$1" && echo && cat README.md; } > "$root/$info/METADATA"
  fill_in packaging/wheel/WHEEL "$1" > "$root/$info/WHEEL"
  cd "$root"
  for file in "$name.data/scripts/palisade" "$info"/{licenses/*,METADATA,WHEEL}; do
    digest=$(sha256sum "$file" | cut -c -64 | tr a-f A-F | basenc --base16 --decode | basenc --base64url | tr -d =)
    echo "$file,sha256=$digest,$(stat -c %s "$file")"
  done > "$info/RECORD"
  echo "$info/RECORD,," >> "$info/RECORD"
  find . -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
  cut -d , -f 1 "$info/RECORD" |
    TZ=UTC zip -q -9 -X -@ "$dist/$name-py3-none-manylinux_2_17_$1.musllinux_1_1_$1.whl"
)

# The binaries are staged already.
npm_package() {
  local root=$work/stage/package processors
  processors=$(echo "$*" | sed 's/x86_64/x64/; s/aarch64/arm64/; s/ /", "/')
  install packaging/npm/launcher.sh "$root/bin/palisade"
  cp README.md LICENSE-APACHE LICENSE-MIT "$root"
  fill_in packaging/npm/package.json "$processors" > "$root/package.json"
  pack package "palisade-sandbox-$version.tgz"
}

shopt -s inherit_errexit
for tool in dpkg-deb zip; do
  command -v "$tool" > /dev/null || { echo "$tool is missing; install ${tool%-deb}" >&2 && exit 1; }
done
for architecture in "$@"; do debian_name "$architecture" > /dev/null; done
rm -rf "$dist" "$work/stage"
mkdir -p "$dist"
# It writes the man page and the completions for every architecture.
native=$(build "$(uname -m)")
for architecture in "$@"; do
  binary=$(build "$architecture")
  archive "$architecture" "$binary"
  debian_package "$architecture" "$binary"
  wheel "$architecture" "$binary"
  install -D "$binary" "$work/stage/package/bin/palisade-$architecture/palisade"
done
npm_package "$@"
(cd "$dist" && sha256sum palisade*) > "$dist/SHA256SUMS"
ls -1 "$dist"/*
