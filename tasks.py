"""Installs rustglm into a virtual environment in this folder, and runs one task in it.

python tasks.py quickstart        the example
python tasks.py test [ARGS]       all Rust and Python tests; ARGS go to pytest
python tasks.py lint              rustfmt, clippy, ruff, mypy, and the stub and import checks
python tasks.py wheel [--sources] builds a wheel into dist, and tries it with the oldest
                                  dependencies that have wheels for this Python;
                                  --sources tries the sdist and git too
python tasks.py docs              writes the API reference to site
python tasks.py benchmark [ARGS]  installs the peers and races them; see ARGS with --help
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
#: Between them, these run every kernel.
KERNEL_TESTS = [f"tests/test_{name}.py" for name in ("optimum", "table", "online", "solvers")]
LARGEST_WHEEL = 10_000_000


def run(*command, cwd=ROOT, **variables):
    if status := subprocess.run(command, cwd=cwd, env=os.environ | variables).returncode:
        sys.exit(status)


def environment(name, *requirements):
    """The Python of an environment that has these requirements and the current source."""
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        # Links, as `python -m venv` makes: a copied interpreter may not find its own library.
        venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
    run(python, "-m", "pip", "install", "--quiet", *requirements)
    return python


def quickstart():
    run(environment(".venv", ".[plot]"), "examples/quickstart.py")


def test(*arguments):
    python = environment(".venv", ".[test]")
    for level in "widest", "avx2", "baseline":
        run("cargo", "test", "--quiet", "--lib", RUSTGLM_SIMD=level)
    run(python, "-m", "pytest", "--quiet", *arguments)
    for level in () if arguments else ("avx2", "baseline"):
        run(python, "-m", "pytest", "--quiet", *KERNEL_TESTS, RUSTGLM_SIMD=level)


def lint():
    python = environment(".venv", ".[test]")
    run("cargo", "fmt", "--check")
    run("cargo", "clippy", "--quiet", "--all-targets", "--all-features", "--", "-D", "warnings")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "mypy")
    run(python, "-m", "mypy.stubtest", "--mypy-config-file", "pyproject.toml", "rustglm._core")
    run(python.with_name("lint-imports"), "--no-cache", PYTHONPATH=str(ROOT / "python"))


def try_install(*requirements):
    """Installs into a new environment outside the checkout, and runs the examples there."""
    with tempfile.TemporaryDirectory() as folder:
        python = environment(Path(folder) / "environment", *requirements)
        for name in "quickstart", "solver_race", "many_models":
            run(python, ROOT / "examples" / f"{name}.py", cwd=folder, MPLBACKEND="Agg")


def oldest_wheel(python, requirement):
    """Pins `name>=floor` to the oldest such release that has a wheel for this Python."""

    def numbers(version):
        return [int(number) for number in re.findall(r"\d+", version)]

    name, floor = requirement.split(">=")
    command = python, "-m", "pip", "index", "versions", "--only-binary=:all:", name.split("[")[0]
    listing = subprocess.run(command, capture_output=True, text=True)
    found = re.search("Available versions: (.*)", listing.stdout)
    versions = [v for v in found[1].split(", ") if numbers(v) >= numbers(floor)] if found else []
    if not versions:
        sys.exit(f"{listing.stderr}{requirement} has no wheel for this Python")
    return f"{name}=={min(versions, key=numbers)}"


def wheel(*arguments):
    python, folder = environment(".venv", "maturin"), ROOT / "dist"
    for old in folder.glob("rustglm-*"):
        old.unlink()
    run(python, "-m", "maturin", "build", "--release", "--locked", "--out", folder)
    (built,) = folder.glob("*.whl")
    if built.stat().st_size > LARGEST_WHEEL:
        sys.exit(f"{built.name} is above {LARGEST_WHEEL} bytes")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + extras["plot"] + extras["dask"]
    try_install(built, "--only-binary=:all:", *(oldest_wheel(python, each) for each in declared))
    if "--sources" in arguments:
        run(python, "-m", "maturin", "sdist", "--out", folder)
        for source in *folder.glob("*.tar.gz"), f"git+{ROOT.as_uri()}":
            try_install(source, *extras["plot"], *extras["dask"])


def docs():
    modules = "io losses penalties linear_model robust prox solver simulation plot dataset"
    names = [f"rustglm.{name}" for name in f"{modules} preprocessing metrics".split()]
    python = environment(".venv", ".[plot]", "pdoc")
    run(
        python,
        "-m",
        "pdoc",
        "--docformat",
        "numpy",
        "--output-directory",
        "site",
        "rustglm",
        *names,
    )


def benchmark(*arguments):
    python = environment(".venv-benchmarks", ".", "-r", "benchmarks/requirements.txt")
    # adelie pins NumPy 1, but runs on NumPy 2.
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "adelie")
    run(python, "benchmarks/race.py", *arguments)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (quickstart, test, lint, wheel, docs, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
