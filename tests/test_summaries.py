"""Support metrics, robust scales and stem plots."""

import numpy as np
import pytest
from matplotlib import pyplot
from rustglm.metrics import support_fdp, support_recall
from rustglm.plot import stems
from rustglm.robust import std_iqr, std_mad
from scipy import stats
from sklearn.exceptions import UndefinedMetricWarning


def test_support_metrics_count_entries_above_eps():
    truth, found = [1, -2, 0, 0, 1e-8], [[-1, 0, 3, 0.1, 1]]
    assert (support_fdp(truth, found), support_recall(truth, found)) == (0.75, 0.5)
    assert support_fdp(truth, found, eps=0.1) == 2 / 3
    assert support_fdp(truth, np.zeros(5)) == 0
    with pytest.warns(UndefinedMetricWarning, match="x_truth"):
        assert np.isnan(support_recall(np.zeros(5), found))


@pytest.mark.parametrize(
    ("scale", "oracle"), [(std_mad, stats.median_abs_deviation), (std_iqr, stats.iqr)]
)
def test_scales_are_consistent_despite_outliers(scale, oracle):
    x = np.random.default_rng(0).normal(5, 3, 200_000)
    x[:100] = 1e9
    assert scale(x) == pytest.approx(3, rel=0.01)
    assert scale(x) == pytest.approx(oracle(x, scale="normal"))


@pytest.mark.parametrize("sync_axes", [True, False])
def test_stems_draws_a_panel_for_each_vector_under_its_literal_title(sync_axes):
    ys, titles = [[1, -2], [30, 0, 5]], [r"$\notacommand$", "_b"]
    assert stems(ys, titles, sync_axes, fig_size=(4, 1.5)) is None
    figure = pyplot.gcf()
    figure.canvas.draw()
    pyplot.close(figure)
    top, bottom = figure.axes
    assert [ax.get_title() for ax in figure.axes] == titles
    assert [ax.containers[0].markerline.get_ydata().tolist() for ax in figure.axes] == ys
    assert (top.axis() == bottom.axis()) == sync_axes
    assert figure.get_size_inches().tolist() == [4, 3]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (support_fdp, ([1, 2], [1]), "x has 1"),
        (support_fdp, ([np.nan], [1]), "x_truth must"),
        (support_recall, ([1], [1], -1), "eps"),
        (std_mad, ([],), "x must"),
        (std_iqr, ([1, np.inf],), "x must"),
        (std_iqr, (np.eye(2),), "x must"),
        (stems, ([],), "ys"),
        (stems, (np.ones(3),), "ys"),
        (stems, ([[1], [2]], "ab"), "titles"),
        (stems, ([[1]], ["a", "b"]), "titles"),
        (stems, ([[1]], None, True, "bokeh"), "rendering"),
        (stems, ([[1]], None, True, "matplotlib", (0, 1)), "fig_size"),
    ],
)
def test_a_bad_argument_is_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
