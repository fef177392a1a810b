"""The numbers that the plots of terms, lift and calibration draw."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from rustglm.linear_model import LogisticRegression, PoissonRegression
from rustglm.plot import plot_calibration, plot_cv, plot_lift, plot_path, plot_terms
from scipy import sparse
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError

ODD = r"_$\notacommand$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {name: rng.choice(list(own), n) for name, own in [("f", "abc"), ("g", "uv")]}
    )
    frame = frame.assign(x=rng.normal(size=n), z=rng.uniform(1, 3, n), t=rng.uniform(0.5, 2, n))
    y = rng.poisson(frame.t * np.exp(0.4 * frame.x + 0.5 * (frame.f == "b")))
    return frame.assign(y=y, w=rng.integers(1, 4, n), many=rng.geometric(0.02, n))


def curves(ax):
    """Without the line of no effect."""
    return ax.lines[:-1]


def heights(ax):
    return [bar.get_height() for bar in ax.patches]


def texts(items):
    return [item.get_text() for item in items]


def test_a_factor_and_a_number_have_the_effects_and_intervals_of_statsmodels(frame):
    model = rg.GLMRegressor(formula="y ~ f + x", weight_kind="precision")
    figure = plot_terms(model.fit(frame, sample_weight=frame.w), level=0.9, exponentiate=True)
    (levels, weights, number, ranges), peer = (
        figure.axes,
        smf.wls("y ~ f + x", frame, weights=frame.w).fit(),
    )
    assert_allclose(curves(levels)[0].get_ydata(), np.exp([0, *peer.params[1:3]]))
    ends = np.array(levels.collections[0].get_segments())[:, :, 1]
    assert_allclose(ends, np.exp([[0, 0], *peer.conf_int(0.1).to_numpy()[1:3]]))
    assert_allclose(heights(weights), frame.groupby("f").w.sum())
    x, drawn = curves(number)[0].get_data()
    mean = np.average(frame.x, weights=frame.w)
    assert_allclose(x[[0, -1]], [frame.x.min(), frame.x.max()])
    assert_allclose(drawn, np.exp(peer.params.x * (x - mean)))
    band = number.collections[0].get_paths()[0].vertices
    expected = np.exp(peer.conf_int(0.1).loc["x"] * (x[-1] - mean))
    assert_allclose(np.unique(band[band[:, 0] == x[-1], 1]), expected)
    assert_allclose(heights(ranges), np.histogram(frame.x, 20, weights=frame.w)[0])
    with pytest.warns(UserWarning, match="No intervals are drawn.*weight_kind"):
        plot_terms(model.set_params(weight_kind=None).fit(frame, sample_weight=frame.w), "x")


def test_a_spline_has_the_band_of_its_design_and_a_point_for_missing_values(frame):
    frame.loc[:49, "x"] = np.nan
    model = rg.GLMRegressor("poisson", formula="y ~ bs(x, df=5)", missing="indicator").fit(frame)
    top, under = plot_terms(model, "bs(x,df=5)").axes
    line, point = curves(top)
    rows = model.design_matrix(pd.DataFrame({"x": [*line.get_xdata(), np.nan, frame.x.mean()]}))
    rows = rows[:-1] - rows[-1]
    assert_allclose([*line.get_ydata(), *point.get_ydata()], rows @ model.coef_, atol=1e-12)
    errors = np.sqrt(np.diag(rows @ model.covariance_[1:, 1:] @ rows.T))
    band = pd.DataFrame(top.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose(band.max() - band.min(), 2 * 1.959964 * errors[:-1], rtol=1e-6)
    assert (texts(under.get_xticklabels())[-1], heights(under)[-1]) == ("missing", 50)


def test_interactions_are_the_contributions_at_each_setting(frame):
    frame = frame[(frame.f != "c") | (frame.g != "v")]
    model = rg.GLMRegressor(alpha=0.1, formula="y ~ g:f + f:cr(x, 3) + x:z").fit(frame)
    cells, weights, by_level, _, by_value, _ = plot_terms(model).axes

    def part(term, **columns):
        rows = pd.DataFrame(dict(f="a", g="u", x=0.0, z=0.0) | columns)
        return model.contributions(rows).iloc[:, term].to_numpy()

    u, v = curves(cells)
    assert (u.get_label(), v.get_label()) == ("g = u", "g = v")
    assert_allclose(u.get_ydata(), part(0, f=list("abc")))
    assert_allclose(v.get_ydata(), [*part(0, f=list("ab"), g="v"), np.nan])
    assert_allclose(heights(weights), pd.crosstab(frame.g, frame.f).to_numpy().ravel())
    for line, level in zip(curves(by_level), "abc", strict=True):
        assert_allclose(line.get_ydata(), part(1, f=level, x=line.get_xdata()))
    for line, share in zip(curves(by_value), [0.1, 0.5, 0.9], strict=True):
        z = float(line.get_label().removeprefix("z = "))
        assert z == pytest.approx(frame.z.quantile(share), abs=0.1)
        assert_allclose(line.get_ydata(), part(2, z=z, x=line.get_xdata()), rtol=1e-3)


def test_many_levels_show_the_heaviest_and_many_cells_a_heat_map(frame):
    frame["h"] = frame.many % 6
    model = rg.GLMRegressor(alpha=0.1, formula="y ~ C(many) + C(many):C(h)").fit(frame)
    top, under, cells, _ = plot_terms(model, max_levels=5).axes
    counts, coef = frame.many.value_counts(), pd.Series(model.coef_, model.coef_names_)
    shown = [int(name) for name in texts(under.get_xticklabels())]
    assert sorted(counts[shown]) == sorted(counts.iloc[:5])
    assert f"5 of {len(counts)} levels" in top.get_title()
    assert_allclose(curves(top)[0].get_ydata(), coef[[f"many[{k}]" for k in shown]])
    expected = [
        [coef[f"many[{k}]:h[{h}]"] if k % 6 == h else np.nan for k in shown] for h in range(6)
    ]
    assert_allclose(cells.images[0].get_array().filled(np.nan), expected)


def test_classes_and_plain_matrices(frame):
    X, y = frame[["x", "z"]].to_numpy(), np.minimum(frame.y, 2)
    model = rg.GLMClassifier().fit(X, y)
    x, drawn = curves(plot_terms(model, "x1", X=sparse.csr_array(X), target_class=2).axes[0])[
        0
    ].get_data()
    assert_allclose(drawn, model.coef_[2, 1] * (x - frame.z.mean()))
    with pytest.raises(ValueError, match="target_class must be one of"):
        plot_terms(model, X=X)
    with pytest.raises(ValueError, match="X is needed"):
        plot_terms(model, target_class=0)
    with pytest.raises(ValueError, match="terms has 'x2'"):
        plot_terms(model, "x2", X=X, target_class=0)
    with pytest.raises(NotFittedError):
        plot_terms(rg.GLMRegressor())


def test_names_stay_text(frame):
    X = pd.DataFrame({ODD: frame.f + ODD, "g": frame.g})
    y = np.where(frame.y > 0, ODD, "A")
    model = rg.GLMClassifier(formula=f"`{ODD}` * g").fit(X, y)
    figure, ax = plot_terms(model, [ODD, f"{ODD}:g"]), plot_lift(model, X, y, label=ODD)
    # Mathematical text with this name would fail here.
    for each in figure, ax.figure, plot_calibration(model, X, y, label=ODD).figure:
        each.draw_without_rendering()
    assert figure.axes[0].get_title() == ODD
    assert texts(figure.axes[1].get_xticklabels()) == [level + ODD for level in "abc"]
    assert texts(ax.get_legend().get_texts())[0] == f"{ODD}: observed"


def test_lift_by_exposure_keeps_equal_rates_together(frame):
    model = rg.GLMRegressor("poisson", alpha=0.1, formula="y ~ f + offset(log(t))").fit(frame)
    observed, predicted, _ = plot_lift(model, frame, exposure="t", sample_weight=frame.w).lines
    sums = (
        frame[["y", "t"]]
        .assign(mu=model.predict(frame))
        .mul(frame.w, axis=0)
        .groupby(frame.f)
        .sum()
    )
    sums = sums.iloc[np.argsort(sums.mu / sums.t)]
    assert_allclose(observed.get_xdata(), (sums.t.cumsum() - sums.t / 2) / sums.t.sum())
    assert_allclose(observed.get_ydata(), sums.y / sums.t)
    assert_allclose(predicted.get_ydata(), sums.mu / sums.t)


@pytest.mark.parametrize(
    "model",
    [rg.GLMClassifierCV(alphas=[0.01]), rg.OnlineGLMClassifier(), LogisticRegression()],
    ids=lambda model: type(model).__name__,
)
def test_calibration_is_that_of_scikit_learn(model, frame):
    X, y = frame[["x", "z"]], np.where(frame.y > 0, "yes", "no")
    line = plot_calibration(model.fit(X, y), X, y, bins=6).lines[0]
    chances = model.predict_proba(X)[:, 1]
    expected = calibration_curve(y == "yes", chances, n_bins=6, strategy="quantile")
    assert_allclose(line.get_data()[::-1], expected)


def test_lift_takes_means_that_are_not_rounded_and_scores_without_probabilities(frame):
    X, y = frame[["x", "z"]], frame.y.to_numpy()
    learner, online = PoissonRegression().fit(X, y), rg.OnlineGLMRegressor().fit(X, y)
    for model, means in (learner, learner.decision_function(X)), (online, online.predict(X)):
        drawn = plot_lift(model, X, y).lines[1].get_ydata()
        assert_allclose(drawn, np.sort(means).reshape(10, -1).mean(axis=1))
    model = rg.GLMClassifier("quadratic_hinge").fit(X, y > 0)
    observed, _ = plot_lift(model, X, y > 0, target_class=False).lines
    ranked = (y == 0)[np.argsort(-model.decision_function(X))]
    assert_allclose(observed.get_ydata(), ranked.reshape(10, -1).mean(axis=1))
    for message, call in {
        "no probabilities": lambda: plot_calibration(model, X, y > 0),
        "y has 2, which is not": lambda: plot_lift(model, X, np.minimum(y, 2)),
        "y is needed": lambda: plot_lift(model, X),
        "exposure='t' is not a column": lambda: plot_lift(online, X, y, exposure="t"),
        "exposure must be positive": lambda: plot_lift(online, X, y, exposure="x"),
        "takes no offset": lambda: plot_lift(online, X, y, offset=0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_standardised_path_is_drawn_on_that_scale_with_a_colour_a_term(
    frame, intercept, tmp_path
):
    options = dict(penalty="l2", alphas=[0.1, 1], standardize=True, fit_intercept=intercept)
    path = rg.glm_path(frame, loss="squared", formula="y ~ f + z", sample_weight=frame.w, **options)
    path.save(tmp_path / "path")
    ax, design = plot_path(rg.load(tmp_path / "path")), path.design_matrix(frame).toarray()
    design -= intercept * np.average(design, axis=0, weights=frame.w)
    expected = path.coefs * np.sqrt(np.average(design**2, axis=0, weights=frame.w))
    lines = {line.get_label(): line for line in ax.lines}
    assert (sorted(lines), ax.get_ylabel()) == (["f", "z"], "standardised coefficient")
    assert_allclose(lines["z"].get_ydata(), expected[:, 3])
    rest = ax.collections[1]
    levels = [lines["f"].get_ydata(), *(curve[:, 1] for curve in rest.get_segments())]
    assert_allclose(np.sort(levels, axis=0), np.sort(expected[:, :3].T, axis=0))
    assert_allclose(rest.get_color()[0], pyplot.matplotlib.colors.to_rgba(lines["f"].get_color()))


def test_plot_cv_counts_the_non_zeros(frame):
    model = rg.GLMRegressorCV(formula="y ~ f + g + x + z", alphas=[1, 0.1, 0.01, 0.001]).fit(frame)
    ax = plot_cv(model)
    top = ax.figure.axes[1]
    assert_allclose(top.get_xticks(), model.alphas_[::-1])
    counts = np.count_nonzero(model.path_.coefs, axis=1)[::-1]
    assert texts(top.get_xticklabels()) == list(map(str, counts))
    ax.set_xlim(0.005, 0.5)
    assert top.get_xlim() == (0.005, 0.5)
