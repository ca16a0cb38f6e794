"""The list of projects: projects/*.toml."""

import dataclasses
import hashlib
import re
import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

USES = {"sockets", "terminals", "subprocesses", "database", "browser"}
SOURCE = re.compile(r"(pypi|npm|crates|debian):(@?[^@=\s]+)(?:==|@|=)(\d[^\s*]*)")


class Failure(Exception):
    """A step that is not under test went wrong."""


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Project:
    name: str
    source: str
    command: str
    counts: str
    apt: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    rust: bool = False
    prepare: str = ""
    before: str = ""
    directory: str = "."
    path: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    uses: list[str] = field(default_factory=list)
    dotenv: bool = False
    root: bool = False

    def pin(self) -> tuple[str, str, str]:
        """The registry, the package and its version."""
        found = SOURCE.fullmatch(self.source)
        if not found:
            raise ValueError(f"{self.source} is not pinned, as pypi:click==8.3.1 is")
        return found[1], found[2], found[3]

    def argv(self) -> list[str]:
        return shlex.split(self.command)

    def commands(self) -> list[str]:
        return [self.command]

    def title(self) -> str:
        _, name, version = self.pin()
        return f"{name} {version}"

    def preparation_key(self) -> str:
        tools = (self.apt, self.conda, self.rust, self.path, self.env)
        return digest(self.source, self.prepare, self.dotenv, self.root, tools)

    def key(self) -> str:
        return digest(dataclasses.replace(self, uses=[]))


def load(directory: Path) -> dict[str, list[Project]]:
    """The projects of each list, by the list's name."""
    lists: dict[str, list[Project]] = {}
    names: set[str] = set()
    for file in sorted(directory.glob("*.toml")):
        try:
            entries = tomllib.loads(file.read_text("utf-8-sig")).get("project", [])
            lists[file.stem] = [Project(**entry) for entry in entries]
            for project in lists[file.stem]:
                check(project, names)
                names.add(project.name)
        except (TypeError, ValueError, re.error) as error:
            raise Failure(f"{file}: {error}") from error
    return lists


def check(project: Project, taken: set[str]) -> None:
    project.pin()
    project.argv()
    re.compile(project.counts)
    if project.name in taken or not re.fullmatch(r"\w[\w.+-]*", project.name):
        raise ValueError(f"the name {project.name} is taken, or is not a plain word")
    if not USES.issuperset(project.uses):
        raise ValueError(f"{project.name}: `uses` takes {', '.join(sorted(USES))}")
