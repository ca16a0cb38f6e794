"""An application's workspace: a scaffold, our files on top, and the private ones."""

import json
import os
import shlex
from pathlib import Path

import made_up
import written
from application import Application
from home import HOME, Host
from workspace import IDENTITY, Workspace

COMMIT = """
git init --quiet --initial-branch main
git add --all
git -c gc.auto=0 commit --quiet --message 'The application'
"""


class ApplicationWorkspace(Workspace):
    project: Application

    def inside(self, path: str) -> str:
        """Where commands see a path of the list."""
        if path.startswith("~/"):
            return HOME + path.removeprefix("~")
        return os.path.normpath(f"{self.path}/{path}")

    def private_files(self) -> list[str]:
        return [*self.project.private, *self.project.keys]

    def secrets(self) -> list[str]:
        return list(json.loads((self.base / "secrets.json").read_text()))

    def is_as_prepared(self, path: str) -> bool:
        """Compares with the snapshot. `path` is as commands see it."""
        prepared = self.base / "snapshot" / Path(path).relative_to(HOME)
        return written.fingerprint(self.home.outside(path)) == written.fingerprint(prepared)

    def remove_dotenv(self) -> None:
        for path in self.project.dotenv_files():
            self.home.outside(self.inside(path)).unlink()

    def _add_source(self) -> None:
        self.home.outside(self.path).mkdir(parents=True)

    def _set_up(self) -> None:
        self._script(IDENTITY + self.project.scaffold, Host.ONLINE, "scaffold")
        for path, text in self.project.files.items():
            self._write(path, text)
        self.home.give_to_user()
        self._script(COMMIT + self.project.prepare, Host.ONLINE, "prepare")
        # These come last, since the home's settings name registries that do not exist.
        self._add_private_files()
        self.home.give_to_user()
        self._check_ignored()
        # Changing the owner left git's index stale, and a bare `git status` would rewrite it.
        self._script("git update-index --refresh", Host.NATIVE, "refresh")

    def _add_private_files(self) -> None:
        secrets = []
        for path, template in self.project.private.items():
            text, made = made_up.fill(template)
            self._write(path, text)
            secrets += made
        for path in self.project.keys:
            secrets.append(self.home.outside(self.inside(path)).read_text().strip())
        (self.base / "secrets.json").write_text(json.dumps(secrets))

    def _check_ignored(self) -> None:
        lines = ["set -x"]
        for path in self.private_files():
            if not path.startswith("~/"):
                directory, name = os.path.split(self.inside(path))
                lines.append(shlex.join(["git", "-C", directory, "check-ignore", name]))
        self._script("\n".join(lines), Host.NATIVE, "check-ignore")

    def _write(self, path: str, text: str) -> None:
        file = self.home.outside(self.inside(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
