#!/usr/bin/python3
"""Runs published projects' own tests bare and under Palisade, and compares them.

It needs root, and installs Debian packages. Everything else is kept in $CORPUS_DIR,
by default target/corpus, from where a later run resumes.
"""

import argparse
import dataclasses
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True

import report
from compare import Result, Trial
from fetch import locked
from home import Host
from project import Failure, Project, load
from workspace import Workspace

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or HERE.parent.parent / "target")
CORPUS = Path(os.environ.get("CORPUS_DIR") or TARGET / "corpus").resolve()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a project, or a list; all by default")
    add("--binary", type=Path, default=TARGET / "debug/palisade")
    add("--again", action="store_true", help="repeat the runs that have a result")
    add("--jobs", type=int, default=1, metavar="N", help="projects to run at once")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for each run")
    only = parser.add_mutually_exclusive_group().add_argument
    for flag, steps, text in [
        ("--bare", ["bare"], "prepare, and run unconfined only"),
        ("--no-init", ["bare", *report.HOSTS], "do not try `palisade init`"),
        ("--only-init", ["bare", "init"], "try `palisade init` only"),
    ]:
        only(flag, dest="steps", action="store_const", const=steps, help=text)
    parser.set_defaults(steps=["bare", *report.HOSTS, "init"])
    return parser.parse_args()


def choose(names: list[str]) -> list[Project]:
    chosen = []
    unknown = set(names)
    for title, projects in load(HERE / "projects").items():
        for project in projects:
            unknown -= {title, project.name}
            if not names or title in names or project.name in names:
                chosen.append(project)
    if unknown:
        raise Failure(f"{HERE}/projects has no {', '.join(sorted(unknown))}")
    return chosen


def run_steps(
    trial: Trial, options: argparse.Namespace, label: str, results: report.Results
) -> None:
    workspace = trial.workspace
    file = workspace.base / "results.json"
    saved = json.loads(file.read_text()) if file.exists() else {}
    print(f"{label}: preparing", flush=True)
    workspace.prepare()
    part = tomllib.loads((HERE / "init.toml").read_text()).get(workspace.project.name)
    for step in options.steps:
        key = workspace.project.key() + ("" if step == "bare" else options.binary_hash)
        if step == "init":
            if part is None:
                raise Failure("init: not run; read the suite, then add a line to init.toml")
            key += part
        if not options.again and saved.get(step, {}).get("key") == key:
            result = Result(**saved[step]["result"])
        elif step == "bare":
            result = trial.bare()
            saved = {}
        elif step == "init":
            result = trial.init(results["bare"], part or "")
        else:
            result = trial.confined(Host(step), results["bare"])
        results[step] = result
        saved[step] = {"key": key, "result": dataclasses.asdict(result)}
        file.with_suffix(".new").write_text(json.dumps(saved))
        file.with_suffix(".new").replace(file)
        lines = [f"{label}: {step}: {report.verdict(step, result)} ({result.seconds} s)"]
        if result.written:
            lines.append(f"test = {result.written}")
        if result.faults:
            lines.append(f"logs: {workspace.base}/logs")
        print("\n    ".join(lines + result.notices[:5]), flush=True)


def run_project(project: Project, options: argparse.Namespace, label: str) -> report.Results:
    results: report.Results = {}
    workspace = Workspace(project, CORPUS, options.binary)
    try:
        with locked(workspace.base / "lock"):
            run_steps(Trial(workspace, options.timeout), options, label, results)
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        print(f"{label}: {error}", flush=True)
    return results


def main() -> int:
    options = arguments()
    projects = choose(options.names)
    if os.geteuid() != 0:
        raise Failure("this needs root, to make namespaces and to install packages")
    os.umask(0o022)
    CORPUS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CORPUS) as directory:
        if options.steps == ["bare"]:
            options.binary = None
        else:
            # A copy, which any user can reach and a rebuild leaves alone.
            os.chmod(directory, 0o755)
            options.binary = Path(shutil.copy(options.binary, f"{directory}/palisade"))
            with options.binary.open("rb") as binary:
                options.binary_hash = hashlib.file_digest(binary, "sha256").hexdigest()
        pool = ThreadPoolExecutor(max(options.jobs, 1))
        try:
            jobs = []
            for number, project in enumerate(projects, 1):
                label = f"[{number}/{len(projects)}] {project.name}"
                jobs.append((project, pool.submit(run_project, project, options, label)))
            rows = [(project, job.result()) for project, job in jobs]
        finally:
            pool.shutdown(cancel_futures=True)
    if not options.names:
        (CORPUS / "table.md").write_text(report.table(rows))
        print(f"The table is in {CORPUS}/table.md")
    return 0 if report.judge(rows, options.steps) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"corpus: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
