#!/usr/bin/env bash
# Boots Debian's kernels under software emulation, with no network device, and runs the probes on each.
# The guest's root is this machine's tree, read-only. Needs qemu-system-x86, busybox-static and apt's lists.
# Usage: run.sh [SERIES...]
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/target/kernels
modules=(virtio_pci 9pnet_virtio 9p overlay inet_diag tcp_diag)
(($#)) || set -- 6.1 6.12

for program in qemu-system-x86_64 busybox apt-get; do
  command -v "$program" > /dev/null || { echo "$program is missing: see the top of $0" >&2 && exit 1; }
done
tests=$(cargo test --locked --test cli --no-run --message-format json | grep -o "$PWD/[^\"]*/deps/cli-[0-9a-f]*" | tail -1)

# Unpacks the newest package of a series into the current directory.
fetch() {
  local package
  package=$(apt-cache pkgnames "linux-image-$1." | grep -E '[0-9]-amd64$' | grep -v -e cloud -e -rt- | sort -V | tail -1) ||
    { echo "apt knows no $1 kernel: run apt-get update, or add Debian 12's backports" >&2 && exit 1; }
  apt-get download -qq "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards './boot/vmlinuz*' '*/modules.builtin' \
    '*/kernel/drivers/virtio' '*/kernel/fs' '*/kernel/net/9p' '*/kernel/net/ipv4'
  rm ./*.deb
}

# Copies a module, after those that it needs, into the initial disk. One that is built in has no file.
add_module() {
  local file needed
  file=$(find . -path ./disk -prune -o -name "$1.ko*" -print)
  [[ -n $file && ! -e disk/$1.ko ]] || return 0
  if [[ $file == *.xz ]]; then xz -dc "$file"; else cat "$file"; fi > "disk/$1.ko"
  for needed in $(grep -aoP '(?<=\x00depends=|^depends=)[\w,-]*' "disk/$1.ko" | tr , ' '); do
    add_module "$needed"
  done
  echo "$1.ko" >> disk/modules
}

repository=$PWD
for series in "$@"; do
  mkdir -p "$work/$series" && cd "$work/$series"
  [[ -d boot ]] || fetch "$series"
  rm -rf disk && mkdir disk
  for module in "${modules[@]}"; do add_module "$module"; done
  cp "$(command -v busybox)" disk
  cp "$repository/tests/kernels/init.sh" disk/init
  printf '%s\n' "$repository" "$tests" > disk/paths
  (cd disk && find . | busybox cpio -o -H newc 2> /dev/null) > disk.cpio
  timeout 30m qemu-system-x86_64 -accel tcg -cpu max -m 2G -nic none -display none -serial stdio -no-reboot \
    -kernel boot/vmlinuz* -initrd disk.cpio -append "console=ttyS0 quiet no_timer_check panic=-1 mitigations=off" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap < /dev/null | tee log
  grep -q '^the guest passed' log
done
