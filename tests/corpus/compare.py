"""Runs a project's command, and says how a confined run differs from the bare one."""

import json
import re
import shlex
import time
import tomllib
from dataclasses import dataclass, field
from typing import Any

from home import RESULTS, TIMED_OUT, Host, failed
from project import Failure
from workspace import PALISADE, Workspace

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
MASK = "[redacted]"
# `init` may choose another runner than the list's, with another summary.
ANY_SUMMARY = re.compile(
    r"\b[1-9]\d* (passed|passing|pass|tests?|examples?|runs|specs?)\b|^ok\s"
    r"|\b(Tests run|Passed|Tests|Ok|PASS|pass)[:=]? *[1-9]",
    re.MULTILINE,
)


@dataclass
class Result:
    code: int
    counts: list[list[str]]
    seconds: float
    # Empty for a run that matches.
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # What `--explain` suggested, and whether the run matches with that.
    flags: list[str] = field(default_factory=list)
    flags_work: bool = False
    # What `init` wrote, and whether the usual command fails with that config.
    written: str = ""
    breaks_command: bool = False
    # What Palisade's own result lists.
    differences: list[str] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    # For an application: the files that it wrote, and the faults that concern its secrets.
    files: dict[str, str] = field(default_factory=dict)
    breaches: list[str] = field(default_factory=list)

    def add(self, later: "Result") -> None:
        """Takes in the next command's result. The first failure's code stays."""
        self.code = self.code or later.code
        self.counts = sorted(self.counts + later.counts)
        self.seconds = round(self.seconds + later.seconds, 1)
        self.faults += later.faults
        self.notices += later.notices
        self.differences += later.differences
        self.stand_ins = sorted({*self.stand_ins, *later.stand_ins})
        self.breaches += later.breaches

    def unlike(self, bare: "Result") -> list[str]:
        faults = []
        if self.code != bare.code:
            faults.append(ending(self))
        if self.counts != bare.counts:
            faults.append(f"counts: {summary(self) or 'none'}")
        paths = sorted({path for path, _ in self.files.items() ^ bare.files.items()})
        if paths:
            faults.append(f"files: {some(paths)}")
        return faults


@dataclass
class Trial:
    workspace: Workspace
    timeout: float

    def bare(self) -> Result:
        self.workspace.reset()
        result = self._run_all(None, Host.NATIVE, "bare")
        if result.code == TIMED_OUT or not result.counts:
            cause = "timed out" if result.code == TIMED_OUT else "has no counts"
            raise Failure(f"the bare run {cause}: {failed(self.workspace.log('bare'))}")
        return result

    def confined(self, host: Host, bare: Result) -> Result:
        name = host.name.lower()
        self.workspace.reset()
        self._check_host(host)
        result = self._matched([], host, name, bare)
        if result.faults:
            self.workspace.reset()
            result.flags = self._suggestions(host, f"{name}-explain", bare)
        if result.flags:
            self.workspace.reset()
            flags = self._words(" ".join(result.flags))
            result.flags_work = not self._matched(flags, host, f"{name}-flags", bare).faults
        if self._redactor_changes_bare_log():
            result.faults.append("`palisade redact` changes the log")
        return result

    def init(self, bare: Result, part: str) -> Result:
        """`part` holds the arguments that narrow the suite."""
        self.workspace.reset()
        before = self._boundary()
        result = self._run([PALISADE, "init"], Host.NATIVE, "init")
        if result.code != 0:
            result.faults.append("`init` failed")
            return result
        after = self._boundary()
        written = self._json(["check", "--json", "test"], Host.NATIVE, "init-check")
        self._append_to_test_command(part)
        result = self._run([PALISADE, "run", "test"], Host.NATIVE, "init-test")
        result.written = written.get("command") or ""
        if not written.get("steps"):
            result.faults.append("no test command")
        elif result.code != bare.code:
            result.faults.append(ending(result))
        elif not result.counts and not ANY_SUMMARY.search(self._text("init-test")):
            result.faults.append("no tests ran")
        if before != after:
            # Twice, since some suites fail now and then by themselves.
            result.breaks_command = self._config_breaks(bare) and self._config_breaks(bare)
        if result.breaks_command:
            result.faults.append("the config breaks the usual command")
        return result

    def _suggestions(self, host: Host, name: str, bare: Result) -> list[str]:
        # A command that hangs has to be ended by Palisade, or nothing is explained.
        limit = ["--timeout", f"{min(30 + 10 * bare.seconds, self.timeout / 2):.0f}s"]
        flags = []
        for command in self.workspace.project.commands():
            explain = ["run", "--explain", "--json", *limit, "--", *self._words(command)]
            for denial in self._json(explain, host, name).get("denials") or []:
                if denial["suggestion"] and denial["suggestion"] not in flags:
                    flags.append(denial["suggestion"])
        return flags

    def _config_breaks(self, bare: Result) -> bool:
        self.workspace.reset()
        self._run([PALISADE, "init"], Host.NATIVE, "init")
        if not self._matched([], Host.NATIVE, "init-usual", bare).faults:
            return False
        self.workspace.reset()
        return not self._matched([], Host.NATIVE, "init-control", bare).faults

    def _append_to_test_command(self, part: str) -> None:
        home = self.workspace.home
        file = home.outside(self.workspace.path) / "palisade.toml"
        if not part or not file.exists():
            return
        text = file.read_text()
        found = re.search(r"(?m)^\[commands\.test\]\n(run = .*)", text)
        if found:
            longer = json.dumps(f"{tomllib.loads(found[1])['run']} {part}")
            file.write_text(text.replace(found[1], f"run = {longer}", 1))

    def _matched(self, flags: list[str], host: Host, name: str, bare: Result) -> Result:
        before = self.workspace.rest_of_home()
        result = self._run_all(flags, host, name)
        after = self.workspace.rest_of_home()
        result.faults += result.unlike(bare)
        if result.differences:
            result.faults.append(f"differences: {some(result.differences)}")
        result.faults += result.breaches
        if self._text(name).count(MASK) > self._text("bare").count(MASK):
            result.faults.append("the log is masked")
        changed = sorted({path for path, _ in before.items() ^ after.items()})
        # A flag may grant just that.
        if changed and not flags:
            result.faults.append(f"the home changed: {some(changed)}")
        return result

    def _run_all(self, flags: list[str] | None, host: Host, name: str) -> Result:
        """Runs each of the project's commands, and joins their logs."""
        result = Result(0, [], 0)
        logs = []
        for command in self.workspace.project.commands():
            result.add(self._run_one(flags, self._words(command), host, name))
            logs.append(self.workspace.log(name).read_bytes())
        self.workspace.log(name).write_bytes(b"".join(logs))
        return result

    def _run_one(self, flags: list[str] | None, argv: list[str], host: Host, name: str) -> Result:
        """With None for `flags`, the run is bare."""
        if flags is None:
            return self._run(argv, host, name)
        run = [PALISADE, "run", "--result", f"{RESULTS}/run.json", *flags, "--", *argv]
        result = self._run(run, host, name)
        try:
            told = json.loads((self.workspace.base / "result/run.json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            result.faults.append("Palisade wrote no result")
            return result
        # An older Palisade has neither field.
        for difference in told.get("differences", []):
            result.differences.append(f"{difference['kind']} {difference['target']}")
        for names in told.get("standIns", {}).values():
            result.stand_ins += names
        return result

    def _check_host(self, host: Host) -> None:
        found = self._json(["doctor", "--json"], host, "doctor").get("host", {})
        if found.get("namespaces") != (host is Host.NATIVE):
            raise Failure(f"this is no host {host.value}: see {self.workspace.log('doctor')}")

    def _bare_log(self) -> bytes:
        return self.workspace.log("bare").read_bytes()

    def _redactor_changes_bare_log(self) -> bool:
        log = self._bare_log()
        (self.workspace.home.files / "bare.log").write_bytes(log)
        self._run(["sh", "-c", f"{PALISADE} redact < ~/bare.log"], Host.NATIVE, "redact")
        return self.workspace.log("redact").read_bytes() != log

    def _boundary(self) -> str:
        plan = self._json(["check", "--json", "--", *self._command()], Host.NATIVE, "check")
        text = json.dumps([plan.get("decision"), plan.get("boundary")])
        # Each run has a temporary directory of its own.
        return re.sub(r"palisade-[0-9a-f]+", "", text)

    def _command(self) -> list[str]:
        return self._words(self.workspace.project.command)

    def _words(self, text: str) -> list[str]:
        words = [re.sub(r"^~(?=/|$)", "$HOME", word) for word in shlex.split(text)]
        return [self.workspace.expand(word) for word in words]

    def _text(self, name: str) -> str:
        return COLOUR.sub("", self.workspace.log(name).read_text(errors="replace"))

    def _run(self, argv: list[str], host: Host, name: str) -> Result:
        start = time.monotonic()
        code = self.workspace.home.run(argv, host, self.workspace.log(name), self.timeout)
        seconds = round(time.monotonic() - start, 1)
        text = self._text(name)
        found = re.finditer(self.workspace.project.counts, text, re.MULTILINE)
        counts = [[part for part in match.groups() or [match[0]] if part] for match in found]
        # Parallel runners report in any order.
        result = Result(code, sorted(counts), seconds)
        result.notices = re.findall(r"(?m)^palisade: .*", text)
        return result

    def _json(self, arguments: list[str], host: Host, name: str) -> dict[str, Any]:
        self._run([PALISADE, *arguments], host, name)
        for line in self._text(name).split("\n"):
            if line.startswith("{"):
                return dict(json.loads(line))
        return {}


def some(items: list[str]) -> str:
    more = f" and {len(items) - 3} more" if len(items) > 3 else ""
    return ", ".join(items[:3]) + more


def ending(result: Result) -> str:
    return "timed out" if result.code == TIMED_OUT else f"exit {result.code}"


def summary(result: Result) -> str:
    """Adds up counts such as `3 passed`. Any other match counts as one of its kind."""
    totals: dict[str, int] = {}
    for match in result.counts:
        numbers = [part for part in match if part.isdigit()]
        words = [part for part in match if not part.isdigit()]
        if len(numbers) == 1:
            label, number = " ".join(words), int(numbers[0])
        else:
            label, number = f"× {' '.join(match)}", 1
        totals[label] = totals.get(label, 0) + number
    if len(totals) > 6:
        return f"{len(result.counts)} results"
    parts = [f"{number:,} {label}".strip() for label, number in totals.items() if number]
    return ", ".join(part.removeprefix("1 × ") for part in parts)
