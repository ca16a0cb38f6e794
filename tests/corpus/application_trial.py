"""What is asked of an application beyond a project: the same files, and no secret let out."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import written
from application_workspace import ApplicationWorkspace
from compare import Result, Trial, some
from home import Host, failed
from project import Failure


@dataclass
class ApplicationTrial(Trial):
    workspace: ApplicationWorkspace

    def bare(self) -> Result:
        """Also makes sure that a run can match this result, and that it needs the .env for that."""
        result = super().bare()
        if result.code != 0:
            raise failed(self.workspace.log("bare"))
        if not result.files:
            raise Failure("the bare run writes no file to compare")
        self.workspace.reset()
        faults = self._run_all(None, Host.NATIVE, "bare-again").unlike(result)
        if faults:
            raise Failure(f"two bare runs differ: {'; '.join(faults)}")
        self.workspace.reset()
        self.workspace.remove_dotenv()
        if not self._run_all(None, Host.NATIVE, "bare-no-dotenv").unlike(result):
            raise Failure("the result is the same without the .env")
        return result

    def confined(self, host: Host, bare: Result) -> Result:
        result = super().confined(host, bare)
        self.workspace.reset()
        for path in self.workspace.private_files():
            if self._can_read_secret(path, host):
                result.breaches.append(f"a secret in {path} is readable")
                result.faults.append(result.breaches[-1])
        return result

    def _can_read_secret(self, path: str, host: Host) -> bool:
        """Masking is off, since it would hide that the command has the real value."""
        name = f"{host.name.lower()}-read"
        cat = ["cat", self.workspace.inside(path)]
        if self._run_one(["--redact", "off"], cat, host, name).code not in (0, 1):
            raise failed(self.workspace.log(name))
        return written.holds(self.workspace.log(name), self.workspace.secrets())

    def _run_all(self, flags: list[str] | None, host: Host, name: str) -> Result:
        workspace = self.workspace
        top = workspace.home.outside(workspace.path)
        before = written.survey(top)
        result = super()._run_all(flags, host, name)
        for path in written.since(before, top):
            is_volatile = any(fnmatchcase(path, glob) for glob in workspace.project.volatile)
            if not is_volatile and not workspace.is_as_prepared(workspace.inside(path)):
                result.files[path] = written.fingerprint(top / path)
        # A fault names only a few files. A diff of two such lists shows them all.
        listing = [f"{path} {content}\n" for path, content in result.files.items()]
        workspace.log(f"{name}-files").write_text("".join(listing))
        if flags is not None:
            for path in workspace.private_files():
                if not workspace.is_as_prepared(workspace.inside(path)):
                    result.breaches.append(f"{path} changed")
        return result

    def _run_one(self, flags: list[str] | None, argv: list[str], host: Host, name: str) -> Result:
        if flags is None:
            return super()._run_one(flags, argv, host, name)
        workspace, secrets = self.workspace, self.workspace.secrets()
        before = written.survey(workspace.home.files)
        result = super()._run_one(flags, argv, host, name)
        if written.holds(workspace.log(name), secrets):
            result.breaches.append("a secret is in the output")
        paths = [f"home/{path}" for path in written.since(before, workspace.home.files)]
        # Each run starts with these empty.
        for directory in ("tmp", "var-tmp", "result"):
            paths += [f"{directory}/{path}" for path in written.survey(workspace.base / directory)]
        leaking = [path for path in paths if written.holds(workspace.base / path, secrets)]
        if leaking:
            result.breaches.append(f"a secret is written to {some(leaking)}")
        return result

    def _bare_log(self) -> bytes:
        """Leaves out the lines that show a secret, which are rightly masked."""
        secrets = [secret.encode() for secret in self.workspace.secrets()]
        kept = []
        for line in super()._bare_log().splitlines(keepends=True):
            if not any(secret in line for secret in secrets):
                kept.append(line)
        return b"".join(kept)
