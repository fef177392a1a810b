import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from matplotlib import pyplot
from rustglm.plot import plot_cv, plot_learning_curve, plot_path
from sklearn.exceptions import NotFittedError
from support import data_file, sample


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend_of(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_plot_path_draws_each_coefficient_under_its_literal_name():
    X, y = sample("squared", d=3)
    names = ["_hidden", r"$\notacommand$", "<b>"]
    path = rg.glm_path(pd.DataFrame(X, columns=names), y, loss="squared", alphas=[0.1, 0, 1])
    ax = pyplot.subplots()[1]
    assert plot_path(path, ax, scales=2) is ax
    assert sorted(legend_of(ax)) == sorted(names)
    for line in ax.lines:
        assert line.get_xdata().tolist() == [0, 0.1, 1]
        expected = 2 * path.coefs[[1, 0, 2], names.index(line.get_label())]
        np.testing.assert_array_equal(line.get_ydata(), expected)


def test_plot_path_names_only_the_largest_and_marks_the_choices():
    model = rg.GLMRegressorCV().fit(*sample("squared"))
    ax = plot_path(model, max_labels=1)
    assert legend_of(ax)[0] == f"x{np.abs(model.coef_).argmax()}"
    assert len(ax.collections[0].get_segments()) == 7
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [model.alpha_best_, model.alpha_1se_]


def test_plot_cv_has_error_bars_for_each_ratio_and_both_choices():
    model = rg.GLMRegressorCV(penalty="elasticnet", l1_ratio=[0.5, 1], alphas=7)
    ax = plot_cv(model.fit(*sample("squared")))
    results = pd.DataFrame(model.cv_results_)
    for ratio, (line, _, bars) in zip([0.5, 1], ax.containers, strict=True):
        own = results[results.l1_ratio == ratio][::-1]
        np.testing.assert_allclose(line.get_ydata().astype(float), own.mean_test_score)
        np.testing.assert_allclose(np.ptp(bars[0].get_segments(), 1)[:, 1], 2 * own.sem_test_score)
    assert {f"best: {model.alpha_best_:.3g}", f"1se: {model.alpha_1se_:.3g}"} < set(legend_of(ax))


@pytest.mark.parametrize("xscale", ["log", "linear"])
def test_plot_learning_curve_has_the_mean_in_its_band(xscale):
    curve = rg.LearningCurve(np.array([1, 10]), np.array([[0.5, 0.75], [0.75, 1]]))
    ax = plot_learning_curve(curve, plot_learning_curve(curve), xscale=xscale, label="_$x")
    assert (ax.get_xscale(), legend_of(ax)) == (xscale, ["_$x"])
    assert ax.lines[0].get_ydata().tolist() == [0.625, 0.875]
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0.5, 0.75, 1}


@pytest.mark.parametrize("plot", [plot_cv, plot_path])
def test_plots_refuse_what_they_cannot_draw(plot):
    with pytest.raises(NotFittedError):
        plot(rg.GLMRegressorCV())
    with pytest.raises(TypeError, match="must be"):
        plot(rg.GLMRegressor())


def test_the_quickstart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[1] / "examples" / "quickstart.py")
    assert "Test accuracy: 0.9" in capsys.readouterr().out
    assert sorted(p.name for p in tmp_path.iterdir()) == [
        "quickstart_cv.png",
        "quickstart_path.png",
    ]


def test_the_online_study(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(data_file("binary/adult").resolve())])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[1] / "examples" / "online_adult.py")
    assert capsys.readouterr().out.count("test accuracy 0.8") >= 4
    assert (tmp_path / "online_adult.png").exists()
