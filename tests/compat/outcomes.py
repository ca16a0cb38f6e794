"""Runs one of CPython's test modules, or the named tests of it, and writes outcomes.json."""

import faulthandler
import json
import sys
import unittest
from pathlib import Path


def cases(suite):
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


def main():
    from test import support

    support.use_resources = []
    support.verbose = 0
    faulthandler.dump_traceback_later(1500, exit=True)
    report = Path("outcomes.json").resolve()
    suite = unittest.defaultTestLoader.loadTestsFromName(f"test.{sys.argv[1]}")
    if only := sys.argv[2:]:
        suite = unittest.TestSuite(test for test in cases(suite) if test.id() in only)
    outcomes = {test.id(): ["passed", ""] for test in cases(suite)}
    result = suite.run(unittest.TestResult())
    for verdict, found in ("skipped", result.skipped), ("failed", result.errors + result.failures):
        for test, said in found:
            # A subtest speaks for its test; a fixture has an entry of its own.
            outcomes[getattr(test, "test_case", test).id()] = [verdict, said[-600:]]
    report.write_text(json.dumps(outcomes).replace("\\ud", "\\\\ud"))


if __name__ == "__main__":
    main()
