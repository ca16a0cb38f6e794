"""The list of applications: applications/*.toml, one in each file."""

import re
import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import made_up
from project import Failure, Project, digest


@dataclass(frozen=True)
class Application(Project):
    """A project that a framework's scaffold makes. Its `source` names that scaffold."""

    # Runs in the empty workspace. Then `files` are added, all is committed, and `prepare` runs.
    scaffold: str = ""
    files: dict[str, str] = field(default_factory=dict)
    # The ignored files and the home's, by path. They are templates for made_up.py.
    private: dict[str, str] = field(default_factory=dict)
    # The ignored files that the scaffold fills with a secret of its own.
    keys: list[str] = field(default_factory=list)
    # These run before `command`, each by itself.
    builds: list[str] = field(default_factory=list)
    # Globs for the written files that differ between two bare runs. A star matches slashes too.
    volatile: list[str] = field(default_factory=list)

    def commands(self) -> list[str]:
        return [*self.builds, self.command]

    def title(self) -> str:
        return f"{self.name}: {self.source}"

    def preparation_key(self) -> str:
        own = (self.scaffold, self.files, self.private, self.keys)
        return digest(super().preparation_key(), own)

    def dotenv_files(self) -> list[str]:
        return [path for path in self.private if Path(path).name.startswith(".env")]


def load(directory: Path, taken: set[str]) -> list[Application]:
    """`taken` holds the names that mean something else."""
    applications = []
    for file in sorted(directory.glob("*.toml")):
        try:
            application = Application(name=file.stem, **tomllib.loads(file.read_text("utf-8")))
            check(application, taken)
        except (TypeError, ValueError, re.error) as error:
            raise Failure(f"{file}: {error}") from error
        applications.append(application)
    return applications


def check(application: Application, taken: set[str]) -> None:
    re.compile(application.counts)
    for command in application.commands():
        shlex.split(command)
    if application.name in taken:
        raise ValueError(f"the name {application.name} is taken")
    if not application.scaffold or not application.builds:
        raise ValueError("an application needs `scaffold` and `builds`")
    with_secrets = set()
    for path, template in application.private.items():
        _, secrets = made_up.fill(template)
        if secrets:
            with_secrets.add(path)
    if with_secrets.isdisjoint(application.dotenv_files()):
        raise ValueError("`private` needs a .env with a secret")
    if not any(path.startswith("~/") for path in with_secrets):
        raise ValueError("`private` needs a file in the home with a login")
