"""The import contracts in pyproject.toml hold, and catch what they are meant to."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "python" / "rustglm"
IN_FUNCTION = "def later():\n    from {} import anything\n"
FOR_TYPES = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from {} import anything\n"


@pytest.mark.parametrize(
    ("file", "added", "verdict"),
    [
        ("_spec/records.py", "", "2 kept, 0 broken"),
        ("_spec/records.py", IN_FUNCTION.format(".grid"), "within a package BROKEN"),
        ("_backends/dask/data.py", FOR_TYPES.format(".problem"), "within a package BROKEN"),
        ("_input/rows.py", IN_FUNCTION.format(".._estimators.glm"), "below it BROKEN"),
    ],
    ids=["as it is", "circle in a function", "circle for types", "upward import"],
)
def test_the_linter_finds_circles(file, added, verdict, tmp_path):
    shutil.copytree(
        PACKAGE, tmp_path / "rustglm", ignore=shutil.ignore_patterns("_core.*", "*.pyc")
    )
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "rustglm" / file).open("a") as source:
        source.write(added)
    found = subprocess.run(
        [Path(sys.executable).with_name("lint-imports")],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert verdict in found.stdout
    assert (found.returncode != 0) == bool(added)


def test_only_modules_are_imported_from_the_top_package():
    """The linter ignores these imports, since it takes `_core` for a name in `__init__.py`."""
    modules, names = {path.stem for path in PACKAGE.iterdir()}, set()
    for path in PACKAGE.rglob("*.py"):
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                assert "rustglm" not in [alias.name for alias in node.names], path
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                names |= {alias.name for alias in node.names if source == "rustglm"}
    assert "_core" in names
    assert names <= modules
