#!/usr/bin/python3
"""Runs published projects and scaffolded applications bare and under Palisade, and compares them.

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

import application
import report
from application import Application
from application_trial import ApplicationTrial
from application_workspace import ApplicationWorkspace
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
    names = "a project, an application, a list, `projects` or `applications`; all by default"
    add("names", nargs="*", metavar="NAME", help=names)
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
    # Each entry comes with the names that choose it.
    entries: list[tuple[Project, set[str]]] = []
    for title, projects in load(HERE / "projects").items():
        entries += [(project, {"projects", title, project.name}) for project in projects]
    taken = {name for _, its_names in entries for name in its_names}
    for entry in application.load(HERE / "applications", taken):
        entries.append((entry, {"applications", entry.name}))
    chosen = []
    unknown = set(names)
    for project, its_names in entries:
        unknown -= its_names
        if not names or its_names.intersection(names):
            chosen.append(project)
    if unknown:
        raise Failure(f"{HERE} has no {', '.join(sorted(unknown))}")
    return chosen


def steps_of(project: Project, options: argparse.Namespace) -> list[str]:
    """An application is measured with no flags and no config, so `init` is not tried on it."""
    if isinstance(project, Application):
        return [step for step in options.steps if step != "init"]
    return list(options.steps)


def trial_of(project: Project, options: argparse.Namespace) -> Trial:
    if isinstance(project, Application):
        workspace = ApplicationWorkspace(project, CORPUS, options.binary)
        return ApplicationTrial(workspace, options.timeout)
    return Trial(Workspace(project, CORPUS, options.binary), options.timeout)


def run_steps(
    trial: Trial, options: argparse.Namespace, label: str, results: report.Results
) -> None:
    workspace = trial.workspace
    file = workspace.base / "results.json"
    saved = json.loads(file.read_text()) if file.exists() else {}
    print(f"{label}: preparing", flush=True)
    workspace.prepare()
    part = tomllib.loads((HERE / "init.toml").read_text()).get(workspace.project.name)
    for step in steps_of(workspace.project, options):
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
        if result.stand_ins:
            lines.append(f"stand-ins: {' '.join(result.stand_ins)}")
        if result.faults:
            lines.append(f"logs: {workspace.base}/logs")
        print("\n    ".join(lines + result.notices[:5]), flush=True)


def run_project(project: Project, options: argparse.Namespace, label: str) -> report.Results:
    results: report.Results = {}
    trial = trial_of(project, options)
    try:
        with locked(trial.workspace.base / "lock"):
            run_steps(trial, options, label, results)
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        print(f"{label}: {error}", flush=True)
    return results


def conclude(rows: list[tuple[Project, report.Results]], options: argparse.Namespace) -> bool:
    """Counts the applications apart from the projects. A whole group also gets its table."""
    applications = [row for row in rows if isinstance(row[0], Application)]
    projects = [row for row in rows if not isinstance(row[0], Application)]
    good = True
    for title, group, needed, table, file in [
        ("projects", projects, report.NEEDED, report.table, "table.md"),
        (
            "applications",
            applications,
            report.NEEDED_OF_APPLICATIONS,
            report.application_table,
            "applications.md",
        ),
    ]:
        if not group:
            continue
        if not options.names or title in options.names:
            (CORPUS / file).write_text(table(group))
            print(f"The table of {title} is in {CORPUS / file}")
        good &= report.judge(title, group, steps_of(group[0][0], options), needed)
    return good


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
    return 0 if conclude(rows, options) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"corpus: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
