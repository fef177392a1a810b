import ast
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from rustglm.metrics import support_recall
from support import data_file

ROOT = Path(__file__).parents[1]
BLOCKS = {
    f"{page.stem}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}
#: What must be true of the names that a block leaves, beyond what it asserts itself.
RESULTS = {
    "README-0": lambda b: b.model.score(b.X, b.y) > 0.97,
    # Least squares explains 0.518 of the variance.
    "cross-validation-0": lambda b: 0.4 < b.model.score(b.X, b.y) < 0.518,
    "dask-0": lambda b: np.flatnonzero(b.model.coef_).tolist() == [0, 1],
    "fitting-0": lambda b: b.model.score(b.X, b.y) > 0.97 and not b.path.coefs[0].any(),
    "from-tick-0": lambda b: np.allclose(b.model.weights, [1, -2, 0], atol=0.5),
    "losses-and-penalties-0": lambda b: 0.4 < b.model.score(b.X, b.y) < 0.55,
    "simulation-0": lambda b: support_recall(b.weights, b.model.coef_) >= 0.8,
    "simulation-1": lambda b: (
        b.model.score(b.binarizer.transform(b.X), np.cos(2 * b.X[:, 0])) > 0.85
    ),
    "solvers-0": lambda b: np.allclose(b.coeffs[:6], [1, 1, 1, 0, 0, 0], atol=0.3),
    "streaming-0": lambda b: b.model.score(*b.load_digits(return_X_y=True)) > 0.85,
}


def test_every_block_has_a_check_and_every_check_a_block():
    # A statement at the top level always runs.
    asserting = {
        name
        for name, code in BLOCKS.items()
        if any(isinstance(statement, ast.Assert) for statement in ast.parse(code).body)
    }
    assert asserting | RESULTS.keys() == BLOCKS.keys()


@pytest.mark.parametrize("name", BLOCKS)
def test_the_code_in_the_docs_gives_its_result(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(BLOCKS[name], names)
    pyplot.close("all")
    if name in RESULTS:
        assert RESULTS[name](SimpleNamespace(**names))


def run_example(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    pyplot.close("all")
    pictures = [pyplot.imread(path)[..., :3] for path in folder.glob("*.png")]
    assert pictures
    # Empty axes are black, grey and white.
    assert all(np.ptp(picture, axis=2).max() > 0.2 for picture in pictures)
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
