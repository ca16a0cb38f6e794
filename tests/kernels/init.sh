#!/busybox sh
# shellcheck shell=sh
# The guest's first process: puts a scratch layer over the host's tree, and hands over to guest.sh there.
set -e
/busybox mkdir -p /bin /host /scratch /root-tree
/busybox --install -s /bin
while read -r module; do insmod "/$module"; done < /modules
{ read -r repository && read -r tests; } < /paths

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work overlay /root-tree
cd /root-tree
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t devtmpfs dev dev
mkdir -p dev/pts dev/shm
mount -t devpts -o ptmxmode=666 pts dev/pts
mount -t tmpfs shm dev/shm
mount -t tmpfs run run
ln -s /proc/self/fd dev/fd
ip link set lo up
exec switch_root /root-tree "$repository/tests/kernels/guest.sh" "$repository" "$tests"
