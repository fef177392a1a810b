"""How the statistics of a fit are shown and stored."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from inference.samples import FRAME, LABELS, WEIGHTS, X, Y
from matplotlib import pyplot
from rustglm import losses as L
from rustglm.plot import plot_coefficients
from sklearn import config_context


def test_the_rating_table_has_every_level():
    model = rg.GLMRegressor("poisson", formula="C(area, base='C') * C(old) + x")
    summary = model.fit(FRAME, Y, WEIGHTS).summary(0.9, exponentiate=True)
    area, _, _, both = summary.terms.index
    levels, weights = summary.levels, pd.Series(WEIGHTS)
    assert summary.terms.df.tolist() == [3, 1, 1, 3]
    assert levels.loc[area].weight.to_dict() == weights.groupby(FRAME.area).sum().to_dict()
    assert levels.loc[(area, "C"), ["effect", "note"]].tolist() == [1, "base"]
    np.testing.assert_allclose(levels.loc[area].effect[["A", "B", "D"]], np.exp(model.coef_[:3]))
    cell = levels.loc[(both, "D:True")]
    assert cell.weight == weights[(FRAME.area == "D") & FRAME.old].sum()
    assert cell.conf_low == summary.coefficients.conf_low.iloc[-1]
    assert cell.conf_low == pytest.approx(np.exp(model.coef_[-1] - 1.6448536 * cell.std_error))
    lasso = rg.GLMRegressor("poisson", "l1", 0.01).fit(FRAME, Y).summary().levels
    assert list(lasso) == ["weight", "effect", "note"]
    assert len(lasso) == 4
    assert rg.GLMRegressor().fit(X, Y).summary().levels.empty


def test_a_notebook_shows_named_coefficients_and_escapes_them():
    frame = FRAME.rename(columns={"x": "<script>x&"})
    model = rg.GLMClassifier(penalty="none")
    assert "area[B]" not in model._repr_html_()
    model.fit(frame, np.where(Y > 1, "<b>", "&"))
    assert all(
        "area[B]" in page for page in (model._repr_html_(), model._repr_mimebundle_()["text/html"])
    )
    page = model.summary()._repr_html_()
    assert "&lt;script&gt;x&amp;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    with config_context(display="text"):
        assert not hasattr(model, "_repr_html_")
        assert list(model._repr_mimebundle_()) == ["text/plain"]
    wide = rg.GLMRegressor(alpha=1.0).fit(np.tile(X, 100), Y).summary()
    assert "101 more are in .coefficients" in str(wide)


def test_the_forest_plot_draws_the_table():
    frame = FRAME.assign(**{"$again$": FRAME.x})
    model = rg.GLMRegressor("poisson").fit(frame, Y)
    table, ax = (
        model.summary(exponentiate=True).coefficients,
        plot_coefficients(model, exponentiate=True),
    )
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["x (aliased)", "area[B]", "area[C]", "area[D]", "old", "$again$ (aliased)"]
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(
        ax.collections[0].get_segments()[1][:, 0], table.iloc[2, 4:6].tolist()
    )
    ax = plot_coefficients(rg.GLMRegressor(alpha=0.1).fit(X, Y), max_rows=1)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0"]
    assert not ax.collections
    pyplot.close("all")


@pytest.mark.parametrize(
    ("model", "y", "clusters"),
    [
        (rg.GLMRegressor("negative_binomial"), Y * WEIGHTS, None),
        (rg.GLMRegressor(), Y, np.c_[LABELS, np.arange(300) // 10]),
        (rg.GLMClassifier(L.Binomial("probit"), "none", covariance="HC2"), Y > 1, None),
    ],
)
def test_statistics_are_saved_and_pickled(model, y, clusters, tmp_path):
    frame = FRAME.assign(again=FRAME.x)
    model.fit(frame, y, clusters=clusters).save(tmp_path / "model")
    for loaded in rg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert str(loaded.summary()) == str(model.summary())
        np.testing.assert_array_equal(loaded.covariance_, model.covariance_)
        np.testing.assert_array_equal(loaded.predict_interval(frame), model.predict_interval(frame))
    assert str(pickle.loads(pickle.dumps(model.summary()))) == str(model.summary())


def test_statistics_keep_no_rows():
    rows = np.tile(X, (50, 1)), np.tile(Y, 50)
    assert len(pickle.dumps(rg.GLMRegressor().fit(*rows, clusters=np.arange(15_000) // 2))) < 3000


def test_stored_statistics_still_load():
    """The file holds this fit, from the first release that had statistics."""
    model = rg.GLMRegressor("gamma").fit(np.c_[X, X[:, 0]], Y + 1, clusters=LABELS)
    loaded = rg.load(Path(__file__).parent / "inference" / "clustered.rustglm")
    pd.testing.assert_frame_equal(loaded.summary().coefficients, model.summary().coefficients)
    assert loaded.aic_ == pytest.approx(model.aic_)


def test_an_old_file_says_to_fit_again():
    model = rg.load(Path(__file__).parent / "saved" / "version1" / "regressor.rustglm")
    assert model.covariance == "auto"
    assert "fit it again" in " ".join(str(model.summary()).split())


def test_the_intercept_alone_has_statistics():
    null = rg.GLMRegressor(formula="1").fit(FRAME, Y)
    np.testing.assert_allclose(null.covariance_, [[Y.var(ddof=1) / 300]])
    assert list(null.summary().coefficients.index) == ["Intercept"]
    assert null.summary().terms.empty
    np.testing.assert_allclose(
        null.predict_interval(FRAME)[7], null.summary().coefficients.iloc[0, 4:]
    )
    full = rg.GLMRegressor(formula="area").fit(FRAME, Y)
    assert rg.compare(null, full).statistic == pytest.approx(full.summary().terms.statistic.iloc[0])


def test_the_page_shows_what_its_examples_print(capsys):
    page = (Path(__file__).parents[1] / "docs" / "inference.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.S)
    assert len(examples) == page.count("```python")
    for code, shown in examples:
        exec(code, {})
        assert capsys.readouterr().out.split() == shown.split()
    pyplot.close("all")
