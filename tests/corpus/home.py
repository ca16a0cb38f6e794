"""A throwaway home, which commands see as /home/dev."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from string import Template

from project import Failure

HOME = "/home/dev"
UNPRIVILEGED = 54321
TIMED_OUT = -1
# A place for Palisade's result, outside all that the command uses.
RESULTS = "/home/result"
REGISTRY_SETTINGS = re.compile(
    r"CERT|CA_BUNDLE|CAINFO|_PROXY$|INDEX_URL$|_REGISTRY$|^COREPACK_", re.IGNORECASE
)


class Host(Enum):
    ONLINE = "with the registries in reach"
    NATIVE = "with namespaces"
    DOCKER = "without namespaces"


@dataclass
class Home:
    """`base` holds the home itself and the run's other private files."""

    base: Path
    id: int
    cwd: str = HOME
    env: dict[str, str] = field(default_factory=dict)
    # The source, the target, and "ro" or "rw".
    binds: list[tuple[str, str, str]] = field(default_factory=list)

    @property
    def files(self) -> Path:
        return self.base / "home"

    def outside(self, path: str) -> Path:
        """Where a path of the home is, for this process."""
        return self.files / Path(path).relative_to(HOME)

    def expand(self, text: str) -> str:
        return Template(text).safe_substitute(self.env, HOME=HOME)

    def empty(self) -> None:
        shutil.rmtree(self.files, ignore_errors=True)
        self.files.mkdir(parents=True)

    def give_to_user(self) -> None:
        owner = f"{self.id}:{self.id}"
        subprocess.run(["chown", "-hR", owner, self.files], check=True)

    def run(self, argv: list[str], host: Host, log: Path, timeout: float) -> int:
        """Returns the exit code. Whatever the command started ends with it."""
        user = "dev" if self.id else "root"
        env = {"HOME": HOME, "USER": user, "LOGNAME": user, "SHELL": "/bin/bash"}
        env |= {"LANG": "C.UTF-8", "TERM": "xterm", "PWD": self.cwd}
        env["PATH"] = "/usr/local/bin:/usr/bin:/bin"
        unshare = ["unshare", "--mount-proc", "--ipc", "--pid", "--kill-child"]
        if host is Host.ONLINE:
            for name, value in os.environ.items():
                if REGISTRY_SETTINGS.search(name):
                    env[name] = value
        else:
            unshare.append("--net")
        run = {
            "argv": argv,
            "cwd": self.cwd,
            "env": env | self.env,
            "id": self.id,
            "binds": self._private_files(user) + self.binds,
            "offline": host is not Host.ONLINE,
            "refuse_namespaces": host is Host.DOCKER,
        }
        enter = [sys.executable, "-I", str(Path(__file__).with_name("enter.py"))]
        with log.open("wb") as output:
            try:
                return subprocess.run(
                    unshare + enter,
                    input=json.dumps(run).encode(),
                    stdout=output,
                    stderr=output,
                    timeout=timeout,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                return TIMED_OUT

    def script(self, script: str, host: Host, log: Path) -> None:
        """Runs a step that has to succeed."""
        if self.run(["bash", "-ec", script], host, log, timeout=1800) != 0:
            raise failed(log)

    def _private_files(self, user: str) -> list[tuple[str, str, str]]:
        binds = [(str(self.files), HOME, "rw")]
        for name, target in (("tmp", "/tmp"), ("var-tmp", "/var/tmp"), ("result", RESULTS)):
            directory = self.base / name
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(exist_ok=True)
            directory.chmod(0o1777)
            binds.append((str(directory), target, "rw"))
        # The JVM, ssh and others ask the password file where the home is.
        entries = {
            "passwd": f"{user}:x:{self.id}:{self.id}::{HOME}:/bin/bash\n",
            "group": f"{user}:x:{self.id}:\n",
        }
        for name, entry in entries.items():
            lines = Path("/etc", name).read_text().splitlines(keepends=True)
            others = [line for line in lines if not line.startswith(f"{user}:")]
            (self.base / name).write_text("".join([entry, *others]))
            binds.append((str(self.base / name), f"/etc/{name}", "ro"))
        return binds


def failed(log: Path) -> Failure:
    end = log.read_text(errors="replace").splitlines()[-12:]
    return Failure("\n    ".join([f"{log.stem} failed; see {log}", *end]))
