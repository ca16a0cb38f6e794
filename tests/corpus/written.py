"""Finds the files that a run wrote."""

import hashlib
import os
import stat
from pathlib import Path

# Each file and link below a directory, with what a write to it changes.
Survey = dict[str, tuple[int, ...]]
ABSENT = "absent"


def survey(top: Path) -> Survey:
    found: Survey = {}
    pending = [""]
    while pending:
        directory = pending.pop()
        for entry in os.scandir(top / directory):
            name = os.path.join(directory, entry.name)
            if entry.is_dir(follow_symlinks=False):
                pending.append(name)
            else:
                status = entry.stat(follow_symlinks=False)
                found[name] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return found


def since(before: Survey, top: Path) -> list[str]:
    """The paths that were made, touched or removed."""
    return sorted({path for path, _ in before.items() ^ survey(top).items()})


def fingerprint(path: Path) -> str:
    """A file's mode and content, or a link's target."""
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.exists():
        return ABSENT
    mode = stat.filemode(path.stat().st_mode)
    if not path.is_file():
        return mode
    with path.open("rb") as file:
        return f"{mode} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def holds(path: Path, secrets: list[str]) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    return any(secret.encode() in content for secret in secrets)
