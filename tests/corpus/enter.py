"""The first process of a run's namespaces. It mounts the home, starts the command and reaps.

home.py starts it under `unshare`, and describes the run in JSON on standard input.
"""

import ctypes
import errno
import json
import os
import platform
import signal
import struct
import subprocess
import sys
from pathlib import Path

MS_RDONLY, MS_REMOUNT, MS_BIND = 1, 32, 4096
# The audit architecture, `clone`, then mount, pivot_root, unshare and setns.
CALLS = {
    "x86_64": (0xC000003E, 56, [165, 155, 272, 308]),
    "aarch64": (0xC00000B7, 220, [40, 41, 97, 268]),
}
OPEN_TREE, FSOPEN, CLONE3, PIDFD_GETFD, MOUNT_SETATTR = 428, 430, 435, 438, 442
NEW_USER_MOUNT_PID_OR_NET = 0x10000000 | 0x20000 | 0x20000000 | 0x40000000
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(source: str, target: str, kind: str, flags: int) -> None:
    names = (source.encode(), target.encode(), kind.encode())
    checked(libc.mount(*names, ctypes.c_ulong(flags), None), target)


def bind_all(binds: list[tuple[str, str, str]]) -> None:
    # A source may lie beneath something that is about to be covered.
    sources = [os.open(source, os.O_PATH) for source, _, _ in binds]
    mount("tmpfs", "/home", "tmpfs", 0)
    os.chmod("/home", 0o755)
    mount("tmpfs", "/dev/shm", "tmpfs", 0)
    for source, (_, target, access) in zip(sources, binds, strict=True):
        if not Path(target).exists():
            Path(target).mkdir(parents=True)
        mount(f"/proc/self/fd/{source}", target, "", MS_BIND)
        if access == "ro":
            mount("", target, "", MS_BIND | MS_REMOUNT | MS_RDONLY)
        os.close(source)


def refuse_namespaces() -> None:
    """Like Docker's default filter, and the one in tests/cli/support/host.rs."""
    load, if_equal, if_any_bit, answer = 0x20, 0x15, 0x45, 0x06
    allow, fail = 0x7FFF0000, 0x50000
    architecture, clone, refused = CALLS[platform.machine()]
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture)]
    program += [(answer, 0, 0, fail | errno.EPERM), (load, 0, 0, 0)]
    for call in [*refused, OPEN_TREE, FSOPEN, PIDFD_GETFD, MOUNT_SETATTR]:
        program += [(if_equal, 0, 1, call), (answer, 0, 0, fail | errno.EPERM)]
    program += [(if_equal, 0, 1, CLONE3), (answer, 0, 0, fail | errno.ENOSYS)]
    program += [(if_equal, 0, 3, clone), (load, 0, 0, 16)]
    program += [(if_any_bit, 0, 1, NEW_USER_MOUNT_PID_OR_NET)]
    program += [(answer, 0, 0, fail | errno.EPERM), (answer, 0, 0, allow)]
    code = b"".join(struct.pack("HBBI", *step) for step in program)
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(program), ctypes.addressof(buffer))
    mode = ctypes.c_ulong(SECCOMP_MODE_FILTER)
    checked(libc.prctl(PR_SET_SECCOMP, mode, header, 0, 0), "seccomp")


def main() -> int:
    run = json.load(sys.stdin)
    bind_all(run["binds"])
    if run["offline"]:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if run["refuse_namespaces"]:
        refuse_namespaces()
    # A shell's background job ignores these, and its children would too.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    command = subprocess.Popen(
        run["argv"],
        cwd=run["cwd"],
        env=run["env"],
        stdin=subprocess.DEVNULL,
        user=run["id"],
        group=run["id"],
        extra_groups=[],
        start_new_session=True,
    )
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        print(f"corpus: {error}", file=sys.stderr)
        sys.exit(127)
