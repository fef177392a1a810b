import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot
from support import data_file

ROOT = Path(__file__).parents[1]
BLOCKS = {
    f"{page.stem}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", BLOCKS)
def test_the_code_in_the_docs_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(BLOCKS[name], names)
    pyplot.close("all")
    assert "assert " in BLOCKS[name] or names["model"].coef_.any()


def run_example(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    pyplot.close("all")
    assert list(folder.glob("*.png"))
    return names


@pytest.mark.parametrize("name", ["simulators", "losses"])
def test_an_example_draws_its_figure(name, tmp_path, monkeypatch):
    run_example(name, tmp_path, monkeypatch)


def test_the_roc_example(tmp_path, monkeypatch):
    data_file("binary/adult/adult.trn.bz2")
    assert run_example("roc_adult", tmp_path, monkeypatch)["area"] == pytest.approx(0.90, abs=0.005)


def test_the_gradient_example(tmp_path, monkeypatch):
    names = run_example("model_gradient", tmp_path, monkeypatch)
    assert names["model"].loss(names["truth"]) < names["model"].loss(names["ones"])


def test_the_race_example(tmp_path, monkeypatch):
    solvers = run_example("solver_race", tmp_path, monkeypatch)["solvers"]
    objectives = [solver.history.last_values["obj"] for solver in solvers]
    assert max(objectives) < 1.05 * min(objectives)
