"""Loads the real certifi in its own place, and has that name the run's bundle of roots."""

import importlib.machinery
import importlib.util
import os
import pathlib
import sys


def load() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    bundle = pathlib.Path(here).with_name(".palisade-roots.pem")
    elsewhere = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = importlib.machinery.PathFinder.find_spec("certifi", elsewhere)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'certifi'", name="certifi")
    real = importlib.util.module_from_spec(spec)
    sys.modules["certifi"] = real
    spec.loader.exec_module(real)
    vars(real).update(where=lambda: str(bundle), contents=bundle.read_text)


load()
