"""Factors and formulas on Dask frames give the fit in memory."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from rustglm._backends.dask import terms

CUTS = (0, 1, 130, 130, 290, 400)
RICH = (
    "y ~ C(town, base='largest') + grade*sex + bs(age, df=5) + cr(value, 3) + poly(score, 2)"
    " + cut(load, 4) + C(doors):load + offset(log(t))"
)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def policies(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            # Falling, so that most levels are in one partition and none comes in sorted order.
            "town": np.sort(rng.choice(list("abcdef"), n))[::-1],
            "grade": pd.Categorical(rng.choice(["lo", "mid", "hi"], n), ["lo", "mid", "no", "hi"]),
            "sex": rng.choice(["F", "M"], n),
            "doors": rng.choice([2, 4, 5], n),
            "age": rng.integers(18, 80, n),
            "value": rng.gamma(3, size=n),
            "score": rng.integers(0, 9, n) + 1000.0,
            "load": rng.normal(size=n).round(1),
            "t": rng.uniform(0.5, 2, n),
            "w": rng.integers(0, 4, n).astype(float),
        }
    )
    mean = frame.t * np.exp(1 + 0.3 * frame.load + 0.5 * (frame.town == "b"))
    return frame.assign(y=rng.poisson(mean))


def spread(frame, change=lambda part: part):
    parts = [change(frame.iloc[a:b]) for a, b in itertools.pairwise(CUTS)]
    return dd.from_delayed(list(map(dask.delayed, parts)), parts[1].iloc[:0], verify_meta=False)


def assert_same(found, expected):
    assert found.converged_
    assert found.coef_names_.tolist() == expected.coef_names_.tolist()
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=2e-5)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, atol=2e-5)
    for part in "variables", "terms":
        pairs = zip(getattr(found._encoding, part), getattr(expected._encoding, part), strict=True)
        for own, other in pairs:
            for name in "weights", "edges", "parameters", "mean", "missing_weight":
                if getattr(other, name, None) is not None:
                    np.testing.assert_allclose(getattr(own, name), getattr(other, name), 1e-9, 1e-9)


def poisson(formula, **options):
    return rg.GLMRegressor("poisson", formula=formula, tol=1e-12, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (RICH, {}),
        (RICH, dict(penalty="group", alpha=0.02, standardize=True)),
        ("y ~ town + cut(age, [0, 30, 50, 99]) - 1", {}),
        ("y ~ 1 + offset(log(t))", {}),
        ("y ~ town + load", dict(penalty="l1", alpha=0.05, penalty_factor={"town": 0})),
    ],
)
def test_a_formula_gives_the_fit_and_predictions_in_memory(formula, options):
    frame = policies()
    lazy, expected = spread(frame), poisson(formula, **options).fit(frame, sample_weight=frame.w)
    model = poisson(formula, **options).fit(lazy, sample_weight=lazy.w)
    assert_same(model, expected)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        predictions = model.predict(lazy.drop(columns="y"))
    np.testing.assert_allclose(predictions.compute(), expected.predict(frame), rtol=1e-4)
    assert model.score(lazy) == pytest.approx(model.score(frame))


def test_missing_values_get_the_mean_of_all_partitions():
    frame = policies()
    frame.loc[:20, ["value", "town", "load"]] = np.nan
    frame.loc[300:320, "age"] = np.nan
    frame.loc[10:40, "value"] = frame.loc[50:70, "load"] = np.nan
    formula = "y ~ town + bs(value, df=4) + age + cut(load, 3)"
    # As from a text file, a partition without any town holds that column as numbers.
    lazy = spread(frame, lambda part: part.astype({"town": float}) if len(part) == 1 else part)
    model = poisson(formula, missing="indicator", alpha=0.01).fit(lazy, sample_weight=lazy.w)
    expected = poisson(formula, missing="indicator", alpha=0.01).fit(frame, sample_weight=frame.w)
    assert_same(model, expected)
    with pytest.raises(ValueError, match=r"partition \d: column 'age' of X has a missing value"):
        poisson("y ~ age").fit(lazy)


def test_unknown_categories_are_sorted_and_known_ones_keep_their_order():
    frame = policies()
    many = pd.CategoricalDtype(["M", *map(str, range(20)), "F"], ordered=True)
    frame = frame.astype({"sex": many})
    frame.loc[0, "sex"] = "F"
    lazy = spread(frame).astype({"town": "category"})
    assert not lazy.town.cat.known
    assert_same(poisson("y ~ town + sex").fit(lazy), poisson("y ~ town + sex").fit(frame))
    with pytest.raises(ValueError, match="column 'town' of X is ordered, but its categories"):
        poisson("y ~ town").fit(lazy.assign(town=lazy.town.cat.as_ordered()))


def test_classifiers_searches_and_paths():
    frame = policies().assign(label=lambda f: np.array(["x", "y", "z"])[np.minimum(f.y // 3, 2)])
    lazy, columns = spread(frame), ["town", "grade", "load"]
    options = dict(penalty="l2", alphas=[0.1, 0.01], cv=3, tol=1e-12)
    found = rg.GLMClassifierCV(**options).fit(lazy[columns], lazy.label)
    expected = rg.GLMClassifierCV(**options).fit(frame[columns], frame.label)
    assert_same(found, expected)
    scores = [each.cv_results_["mean_test_score"] for each in (found, expected)]
    np.testing.assert_allclose(*scores, rtol=1e-5)
    assert found.predict(lazy[columns]).compute().tolist() == found.predict(frame[columns]).tolist()

    options = dict(loss="poisson", formula="y ~ town + load + offset(log(t))", alphas=3, tol=1e-12)
    path = rg.glm_path(lazy, offset=lazy.load / 9, **options)
    expected = rg.glm_path(frame, offset=frame.load / 9, **options)
    np.testing.assert_allclose(path.alphas, expected.alphas)
    np.testing.assert_allclose(path.predict(lazy, 0).compute(), expected.predict(frame, 0), 1e-4)


@pytest.mark.parametrize("left", ["y ~ ", ""])
def test_rows_of_a_join_keep_their_targets(left):
    frame = policies()
    towns = pd.DataFrame({"town": list("abcdef"), "region": list("nsnsee")})
    formula = f"{left}region + bs(load, df=4) + offset(log(t))"
    whole = frame.merge(towns)
    expected = poisson(formula).fit(whole, None if left else whole.y, whole.w)
    with dask.config.set(scheduler="threads"):
        joined = dd.from_pandas(frame, 2).merge(
            dd.from_pandas(towns, 2), on="town", broadcast=False, shuffle_method="disk"
        )
        assert_same(poisson(formula).fit(joined, None if left else joined.y, joined.w), expected)


def test_errors_and_intervals_are_those_in_memory():
    frame, formula = policies(), "y ~ town + bs(load, df=4) + offset(log(t))"
    lazy = spread(frame)
    model, expected = poisson(formula).fit(lazy), poisson(formula).fit(frame)
    np.testing.assert_allclose(model.covariance_, expected.covariance_, rtol=1e-4, atol=1e-9)
    assert model.null_deviance_ == pytest.approx(expected.null_deviance_)
    intervals = model.predict_interval(lazy).compute()
    np.testing.assert_allclose(intervals, expected.predict_interval(frame), rtol=1e-4)


def test_what_cannot_be_done_is_refused_by_name(monkeypatch):
    frame = policies()
    lazy, model = spread(frame), poisson("y ~ town + log(t)").fit(frame[frame.town != "a"])
    with pytest.raises(ValueError, match="partition 4: column 'town' of X has the level 'a'"):
        model.predict(lazy).compute()
    with pytest.raises(ValueError, match="X has no column 't'"):
        model.predict(lazy[["town"]])
    for method in model.design_matrix, model.contributions:
        with pytest.raises(ValueError, match="X is a Dask frame"):
            method(lazy)
    with pytest.raises(ValueError, match="y is given twice"):
        model.fit(lazy, lazy.y)
    with pytest.raises(ValueError, match="at least one row"):
        model.fit(lazy[lazy.t < 0])
    with pytest.raises(ValueError, match="needs X to be a"):
        model.fit(lazy[["t"]].to_dask_array())
    monkeypatch.setattr(terms, "MOST_DISTINCT", 300)
    with pytest.raises(ValueError, match=r"on Dask, bs\(value, df=4\) takes at most 300 distinct"):
        poisson("y ~ bs(value, df=4)").fit(lazy)
    assert poisson("y ~ bs(age, df=4)").fit(lazy).converged_
