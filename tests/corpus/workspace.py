"""A project, prepared once in a throwaway home and put back before each run."""

import dataclasses
import os
import secrets
import shutil
from pathlib import Path

import fetch
from home import HOME, UNPRIVILEGED, Home, Host
from project import Project

PALISADE = "/home/bin/palisade"
PALISADES_OWN = {".cache/palisade", ".local/state/palisade", ".local/share/palisade"}
ABOVE_PALISADES_OWN = {".cache", ".local", ".local/state", ".local/share"}
RUSTUP_PROXIES = "cargo cargo-clippy cargo-fmt clippy-driver rustc rustdoc rustfmt"
IDENTITY = """
git config --global user.name dev
git config --global user.email dev@example.invalid
"""
COMMIT = """
git init --quiet --initial-branch main
git add --all --force
git -c gc.auto=0 commit --quiet --message 'The published source'
"""


class Workspace:
    def __init__(self, project: Project, corpus: Path, binary: Path | None) -> None:
        self.project = project
        self.shared = corpus / "shared"
        self.base = corpus / "projects" / project.name
        self.path = f"{HOME}/src/{project.name}"
        cwd = os.path.normpath(f"{self.path}/{project.directory}")
        self.home = Home(self.base, 0 if project.root else UNPRIVILEGED, cwd)
        if binary:
            self.home.binds.append((str(binary.parent), "/home/bin", "ro"))
        (self.base / "logs").mkdir(parents=True, exist_ok=True)

    def log(self, name: str) -> Path:
        return self.base / "logs" / f"{name}.log"

    def prepare(self) -> None:
        self._install_tools()
        stamp = self.base / "prepared"
        if stamp.exists() and stamp.read_text() == self.project.preparation_key():
            return
        stamp.unlink(missing_ok=True)
        self.home.empty()
        self._add_source()
        for _, target, _ in self.home.binds:
            if target.startswith(HOME):
                self.home.outside(target).mkdir(parents=True)
        if self.project.rust:
            self._install_rustup()
        self.home.give_to_user()
        self._set_up()
        self._copy("home", "snapshot")
        stamp.write_text(self.project.preparation_key())

    def reset(self) -> None:
        self._copy("snapshot", "home")
        if self.project.before:
            self._script(self.project.before, Host.NATIVE, "before")

    def rest_of_home(self) -> dict[str, tuple[int, ...]]:
        """What a confined run must leave as it is."""
        skipped = PALISADES_OWN | {os.path.relpath(self.path, HOME)}
        found: dict[str, tuple[int, ...]] = {}
        pending = [""]
        while pending:
            directory = pending.pop()
            for entry in os.scandir(self.home.files / directory):
                name = os.path.join(directory, entry.name)
                if name in skipped:
                    continue
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(name)
                    if name not in ABOVE_PALISADES_OWN:
                        found[name] = (status.st_mode,)
                else:
                    found[name] = (status.st_mode, status.st_size, status.st_mtime_ns)
        return found

    def _add_source(self) -> None:
        source = fetch.source(self.project, self.shared, self.log("fetch"))
        shutil.copytree(source, self.home.outside(self.path), symlinks=True)

    def _set_up(self) -> None:
        self._script(IDENTITY + COMMIT + self.project.prepare, Host.ONLINE, "prepare")
        if self.project.dotenv:
            dotenv = f"echo SERVICE_API_TOKEN={secrets.token_hex(20)} >> .env"
            ignore = "echo .env >> .git/info/exclude"
            self._script(f"{dotenv}; {ignore}", Host.NATIVE, "dotenv")

    def _install_tools(self) -> None:
        """Toolchains are mounted read-only into the home, so no run copies them."""
        project, home = self.project, self.home
        needed = ["git", "iproute2", "python3-pip", "rsync", *project.apt]
        fetch.apt_packages(needed, self.shared, self.log("apt"))
        path = list(project.path)
        if project.conda:
            prefix = fetch.conda_prefix(project.conda, self.shared, self.log("conda"))
            home.binds.append((str(prefix), fetch.CONDA_PREFIX, "ro"))
            home.env["CONDA_PREFIX"] = fetch.CONDA_PREFIX
            path.append(f"{fetch.CONDA_PREFIX}/bin")
        if project.rust:
            toolchain = fetch.rust_toolchain()
            target = f"{HOME}/.rustup/toolchains/{toolchain.name}"
            home.binds.append((str(toolchain), target, "ro"))
            path.append(f"{HOME}/.cargo/bin")
        home.env["PATH"] = self.expand(":".join([*path, "/usr/local/bin:/usr/bin:/bin"]))
        for name, value in project.env.items():
            home.env[name] = self.expand(value)

    def expand(self, text: str) -> str:
        return self.home.expand(text.replace("$WORKSPACE", self.path))

    def _install_rustup(self) -> None:
        programs = self.home.files / ".cargo/bin"
        programs.mkdir(parents=True)
        shutil.copy(shutil.which("rustup") or "rustup", programs)
        for name in RUSTUP_PROXIES.split():
            (programs / name).symlink_to("rustup")
        settings = f'version = "12"\ndefault_toolchain = "{fetch.rust_toolchain().name}"\n'
        (self.home.files / ".rustup/settings.toml").write_text(settings)

    def _script(self, script: str, host: Host, name: str) -> None:
        env = self.home.env | {"WORKSPACE": self.path}
        at_top = dataclasses.replace(self.home, cwd=self.path, env=env)
        at_top.script(script, host, self.log(name))

    def _copy(self, source: str, target: str) -> None:
        rsync = ["rsync", "--archive", "--hard-links", "--delete", "--modify-window=-1"]
        fetch.call([*rsync, f"{source}/", target], self.log("copy"), self.base)
