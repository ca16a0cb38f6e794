"""Runs a command through `palisade exec`: python3 exec.py 'npm test'."""

import json
import subprocess
import sys
from pathlib import Path
from typing import TypedDict


class Result(TypedDict):
    """The fields of a result that this example reads."""

    status: str
    stdout: str
    stderr: str
    error: str | None


def run_configured_command(command: str, cwd: Path) -> Result:
    """A refusal is a result too. This raises only if Palisade itself cannot run."""
    request = {
        "command": command,
        "cwd": str(cwd),
        "timeoutMs": 120_000,
        "safety": {"allowCommands": True},
        "capabilityAudit": False,
    }
    answer = subprocess.check_output(
        ["palisade", "exec"], input=json.dumps(request).encode()
    )
    result: Result = json.loads(answer)
    return result


if __name__ == "__main__":
    outcome = run_configured_command(sys.argv[1], Path.cwd())
    sys.stdout.write(outcome["stdout"])
    sys.stderr.write(outcome["error"] or outcome["stderr"])
    print(f"status: {outcome['status']}")
    sys.exit(0 if outcome["status"] == "passed" else 1)
