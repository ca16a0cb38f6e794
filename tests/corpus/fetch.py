"""Sources and programs, through each registry's own client."""

import fcntl
import functools
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from home import HOME, UNPRIVILEGED, Home, Host, failed
from project import Project, digest

CONDA_PREFIX = f"{HOME}/micromamba/envs/dev"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Several runners can share one directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def call(argv: list[str], log: Path, cwd: Path | None = None) -> None:
    with log.open("wb") as output:
        ran = subprocess.run(
            argv,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=False,
        )
    if ran.returncode != 0:
        raise failed(log)


def apt_packages(packages: list[str], shared: Path, log: Path) -> None:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    if not packages or (found.returncode == 0 and set(found.stdout.split()) == {"installed"}):
        return
    install = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes"]
    install += ["--no-install-recommends", "-o", "DPkg::Lock::Timeout=900"]
    with locked(shared / "apt.lock"):
        call(install + private_apt(shared, log) + packages, log)


def private_apt(shared: Path, log: Path) -> list[str]:
    """Options for apt to use this machine's sources, with their source packages."""
    state = shared / "apt"
    options = [f"-oDir::Etc::SourceList={state}/sources.list"]
    options += [f"-oDir::Etc::SourceParts={state}/sources.list.d"]
    options += [f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}/cache"]
    options += ["-oAPT::Sandbox::User=root"]
    with locked(state / "update.lock"):
        if (state / "updated").exists():
            return options
        for name in ("sources.list.d", "lists/partial", "cache/archives/partial"):
            (state / name).mkdir(parents=True, exist_ok=True)
        etc = Path("/etc/apt")
        for file in [*etc.glob("sources.list"), *etc.glob("sources.list.d/*")]:
            text = re.sub(r"(?m)^Types:.*", "Types: deb deb-src", file.read_text())
            text = re.sub(r"(?m)^deb (.*)", r"deb \1\ndeb-src \1", text)
            (state / file.relative_to(etc)).write_text(text)
        call(["apt-get", "update", "--error-on=any", *options], log)
        (state / "updated").touch()
    return options


def conda_prefix(packages: list[str], shared: Path, log: Path) -> Path:
    """A prefix that works once it is mounted at CONDA_PREFIX."""
    home = Home(shared / "conda" / digest(sorted(packages)), id=0)
    with locked(home.base / "lock"):
        if not (home.base / "done").exists():
            home.empty()
            cache = shared / "conda/cache"
            cache.mkdir(exist_ok=True)
            home.binds = [(str(cache), "/home/cache", "rw")]
            home.env = {"MAMBA_ROOT_PREFIX": "/home/cache"}
            create = [shutil.which("micromamba") or "micromamba", "create", "--yes"]
            create += ["--quiet", "--always-copy", "--prefix", CONDA_PREFIX]
            create += ["--channel", "conda-forge", *packages]
            with locked(shared / "conda/lock"):
                home.script(shlex.join(create), Host.ONLINE, log)
            (home.base / "done").touch()
    return home.outside(CONDA_PREFIX)


@functools.cache
def rust_toolchain() -> Path:
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
    return Path(sysroot.strip()).resolve()


def source(project: Project, shared: Path, log: Path) -> Path:
    """The unpacked source."""
    home = Home(shared / "sources" / digest(project.source), UNPRIVILEGED)
    unpacked = home.base / "unpacked"
    with locked(home.base / "lock"):
        if not unpacked.exists():
            home.empty()
            download(project, home, shared, log).rename(unpacked)
            shutil.rmtree(home.files)
    return unpacked


def download(project: Project, home: Home, shared: Path, log: Path) -> Path:
    registry, name, version = project.pin()
    into = home.files
    if registry == "debian":
        apt_packages(["dpkg-dev"], shared, log)
        get = ["apt-get", "source", "--only-source", *private_apt(shared, log)]
        call([*get, f"{name}={version}"], log, into)
        return next(path for path in into.iterdir() if path.is_dir())
    if registry == "pypi":
        # pip runs the package's build backend, so it does not run as root.
        home.give_to_user()
        pip = f"python3 -m pip download --no-deps --no-binary {name} {name}=={version}"
        home.script(pip, Host.ONLINE, log)
        archive = next(into.glob("[!.]*"))
    elif registry == "npm":
        pack = ["npm", "pack", "--ignore-scripts", f"--cache={into}/.npm"]
        call([*pack, f"{name}@{version}"], log, into)
        archive = next(into.glob("*.tgz"))
    else:
        cargo = ["env", f"CARGO_HOME={into}", str(rust_toolchain() / "bin/cargo")]
        call([*cargo, "info", "--registry=crates-io", f"{name}@{version}"], log, into)
        archive = next(into.glob("registry/cache/*/*.crate"))
    top = into / "top"
    top.mkdir()
    if archive.suffix == ".zip":
        shutil.unpack_archive(archive, top)
    else:
        call(["tar", "--no-same-owner", "-xf", str(archive)], log, top)
    return next(path for path in top.iterdir() if path.is_dir())
