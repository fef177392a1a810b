"""Installs rustglm into a virtual environment in this folder, and runs one task in it.

python tasks.py quickstart        the example
python tasks.py test [ARGS]       all Rust and Python tests; ARGS go to pytest
python tasks.py lint              rustfmt, clippy, ruff, mypy and the stub check
python tasks.py benchmark [ARGS]  installs the peers and races them; see ARGS with --help
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def run(*command):
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def environment(name, *requirements):
    """The Python of an environment that has these requirements and the current source."""
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(ROOT / name, with_pip=True)
    run(python, "-m", "pip", "install", "--quiet", *requirements)
    return python


def quickstart():
    run(environment(".venv", ".[plot]"), "examples/quickstart.py")


def test(*arguments):
    python = environment(".venv", ".[test]")
    run("cargo", "test", "--quiet", "--lib")
    run(python, "-m", "pytest", "--quiet", *arguments)


def lint():
    python = environment(".venv", ".[test]")
    run("cargo", "fmt", "--check")
    run("cargo", "clippy", "--quiet", "--all-targets", "--all-features", "--", "-D", "warnings")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "mypy")
    run(python, "-m", "mypy.stubtest", "--mypy-config-file", "pyproject.toml", "rustglm._core")


def benchmark(*arguments):
    python = environment(".venv-benchmarks", ".", "-r", "benchmarks/requirements.txt")
    # adelie pins NumPy 1, but runs on NumPy 2.
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "adelie")
    run(python, "benchmarks/race.py", *arguments)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (quickstart, test, lint, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
