"""Fits on Dask collections."""

import itertools
import os
import pickle
import threading
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rustglm as rg
import sparse as pydata_sparse
from distributed import Client, LocalCluster
from raw_tables import levels, line, times
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from support import run_script
from table import MARGINS, PENALTIES, REGRESSIONS, Oracle, as_loss, draw, model_for, options_for

SMOOTH = [(loss, 2) for loss in MARGINS + REGRESSIONS if as_loss(loss)._is_smooth]
SMOOTH += [("logistic", 3), ("quadratic_hinge", 3)]
CHUNKS = (7, 0, 100, 1, 92)


def spread(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *values.shape[1:]))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("loss", "classes"), SMOOTH, ids=str)
def test_the_optimum_is_that_in_memory(loss, classes, penalty):
    X, y, weights, groups = draw(loss, 200, classes=classes)
    y += 3 * as_loss(loss)._constrains_domain
    # Sorted, so that some partitions have one class.
    order = np.argsort(y)
    X, y, offset = X[order] + 1, y[order], None if classes > 2 else np.linspace(0, 0.3, 200)
    options = options_for(penalty, groups, 0.02) | dict(standardize=penalty != "binarsity")
    blocks = spread(X).map_blocks(sparse.csr_array) if len(penalty) % 2 else spread(X)
    with dask.config.set(scheduler="synchronous"):
        model = model_for(loss, **options).fit(blocks, spread(y), spread(weights), offset)
    local = model_for(loss, tol=1e-9, **options).fit(X, y, weights, offset)
    objective = Oracle(
        X, y, loss, sample_weight=weights, offset=0 if offset is None else offset, **options
    )
    excess = objective(model.coef_, model.intercept_) / objective(local.coef_, local.intercept_) - 1
    assert model.converged_
    assert -1e-9 <= excess <= model.gap_ + 1e-12


@pytest.mark.parametrize(
    ("loss", "classes", "options"),
    [
        ("logistic", 2, dict(class_weight="balanced")),
        ("logistic", 3, dict(scoring="neg_log_loss", standardize=True)),
        ("modified_huber", 3, dict(scoring="accuracy", cv=KFold(3))),
        ("squared", 2, dict(scoring="r2", penalty="elasticnet", l1_ratio=[0.3, 0.9])),
        ("logistic", 3, dict(random_state=5, alpha_min_ratio=None)),
        ("poisson", 2, dict(scoring="neg_root_mean_squared_error")),
    ],
)
def test_cross_validation_is_that_in_memory(loss, classes, options):
    X, y, weights, _ = draw(loss, 200, classes=classes)
    options = dict(cv=3, alphas=8, alpha_min_ratio=0.01, tol=1e-13) | options
    search = model_for(loss, cv=True).set_params(**options)
    expected = search.fit(X, y, weights).cv_results_
    found = search.fit(spread(X), spread(y), spread(weights)).cv_results_
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-7, err_msg=key)


def rounds(call):
    count = 0

    def scheduler(graph, keys, **options):
        nonlocal count
        count += 1
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        call()
    return count


def test_rounds_are_few_and_folds_share_them():
    X, y, _, _ = draw("logistic", 200)
    data, alphas = (spread(X), spread(y)), np.geomspace(0.1, 0.001, 30)
    assert rounds(partial(rg.GLMClassifier().fit, *data)) <= 8
    path = rounds(partial(rg.glm_path, *data, loss="logistic", alphas=alphas))
    assert rounds(partial(rg.GLMClassifierCV(alphas=alphas).fit, *data)) < 1.5 * path


def test_what_reaches_the_client_does_not_grow_with_the_rows():
    def largest_answer(n):
        sizes = []

        def scheduler(graph, keys, **options):
            results = dask.get(graph, keys)
            sizes.append(len(pickle.dumps(results)))
            return results

        X, y, _, _ = draw("logistic", n)
        with dask.config.set(scheduler=scheduler):
            rg.GLMClassifierCV(alphas=[0.1, 0.01]).fit(spread(X, n // 4), spread(y, n // 4))
        return max(sizes)

    assert largest_answer(40_000) <= 1.2 * largest_answer(400)


def test_frames_unknown_sizes_and_lazy_predictions():
    X, y, _, _ = draw("logistic", 200, classes=3)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=np.array(["a", "b", "c"])[y.astype(int)])
    lazy, frame = dd.from_pandas(frame, 6).query("x1 > -0.5"), frame.query("x1 > -0.5")
    features, local = lazy.drop(columns="label"), frame.drop(columns="label")
    model = rg.GLMClassifier(tol=1e-12).fit(features, lazy["label"])
    expected = rg.GLMClassifier(tol=1e-12).fit(local, frame["label"])
    assert model.feature_names_in_.tolist() == list(local)
    assert rounds(lambda: (model.predict(features), model.predict_proba(features))) == 0
    np.testing.assert_allclose(
        model.predict_proba(features).compute(), expected.predict_proba(local), atol=1e-6
    )
    assert model.predict(features).compute().tolist() == expected.predict(local).tolist()
    assert model.score(features, lazy["label"]) == pytest.approx(
        expected.score(local, frame["label"])
    )

    array, targets = features.to_dask_array(), lazy["x0"].to_dask_array()
    path = rg.glm_path(array, targets, loss="squared", alphas=5)
    np.testing.assert_allclose(path.predict(array).compute(), path.predict(local.to_numpy()))
    line = rg.GLMRegressor(alpha=1).fit(array, targets)
    assert line.score(array, targets) == pytest.approx(line.score(local.to_numpy(), frame["x0"]))


def test_faults_name_their_partition():
    X, y, _, _ = draw("squared", 200)
    holed = np.where(np.arange(200) == 110, np.nan, 1)
    for arguments, message in [
        ((spread(X * holed[:, None]), spread(y)), "partition 4: X contains NaN .* row 2"),
        ((spread(X), spread(y * holed)), "partition 4: y must not contain NaN"),
        ((spread(X), spread(y, (7, 0, 99, 2, 92))), "partition [23]: X has"),
        ((spread(X), spread(y, (100, 100))), "partition 2 has no match"),
    ]:
        with pytest.raises(ValueError, match=message):
            rg.GLMRegressor().fit(*arguments)
    assert not any(thread.name.startswith("rustglm") for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (rg.GLMClassifier("hinge"), "hinge"),
        (rg.GLMClassifierCV(scoring="roc_auc"), "scoring"),
        (rg.GLMClassifierCV(cv=KFold(3, shuffle=True)), "cv"),
        (rg.OnlineSVMClassifier(), "Dask"),
        (rg.linear_model.LogisticRegression(), "Dask"),
    ],
)
def test_nothing_is_gathered_silently(model, name):
    X, y, _, _ = draw("logistic", 200)
    with pytest.raises(ValueError, match=name):
        model.fit(spread(X), spread(y))
    with pytest.raises(ValueError, match="y is a Dask"):
        rg.GLMClassifier().fit(X, spread(y))


def test_importing_rustglm_does_not_import_dask():
    assert run_script("import sys, rustglm; print('dask' in sys.modules)").strip() == "False"


def cluster(**options):
    settings = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    return LocalCluster(
        **settings, scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"), **options
    )


def test_a_killed_worker_changes_nothing(tmp_path):
    X, y, _, _ = draw("logistic", 200)
    folder = str(tmp_path)

    def die_on_the_eighth_read(block):
        for number in range(1, 1000):
            try:
                os.mkdir(f"{folder}/{number}")
            except FileExistsError:
                continue
            return os._exit(1) if number == 8 else block

    model = rg.GLMClassifier(penalty="l1", alpha=0.01)
    expected = model.fit(spread(X), spread(y)).coef_
    with cluster() as workers, Client(workers):
        model.fit(spread(X).map_blocks(die_on_the_eighth_read, meta=X[:0]), spread(y))
    assert (tmp_path / "9").exists()
    assert np.array_equal(model.coef_, expected)


def test_parquet_beyond_the_workers_memory(tmp_path):
    """1,300 MB of columns, on two workers of 600 MB. All files are one, to keep the disk quiet."""
    X, y, _, _ = draw("logistic", 20_000, 50)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "0.parquet")
    for number in range(1, 160):
        os.link(tmp_path / "0.parquet", tmp_path / f"{number}.parquet")
    model = rg.GLMClassifier(alpha=1e-3)
    with cluster(memory_limit="600MB") as workers, Client(workers):
        frame = dd.read_parquet(tmp_path)
        model.fit(frame.drop(columns="y"), frame["y"])
    assert model.converged_
    np.testing.assert_allclose(model.coef_, rg.GLMClassifier(alpha=1e-3).fit(X, y).coef_, atol=1e-3)


def test_a_class_that_no_column_helps_does_not_set_the_grid():
    X, y = (
        np.array([[1.0], [-1], [1], [1], [-1], [-1]] * 20) * 1e-6,
        np.tile([0, 0, 1, 1, 2, 2], 20),
    )
    options = dict(loss="quadratic_hinge", alphas=5)
    with dask.config.set(scheduler="synchronous"):
        path = rg.glm_path(spread(X, (60, 60)), spread(y, (60, 60)), **options)
    np.testing.assert_allclose(path.alphas, rg.glm_path(X, y, **options).alphas)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_grid_of_raw_columns_is_that_in_memory(store, penalty):
    X, y, weights, _ = draw("squared", 200)
    X[:, 0], X[:, 1] = 1.7e9 + 3e5 * X[:, 0], np.where(np.arange(200) % 2, 0.3, 0.1 + 0.2)
    # Constant in each partition.
    X[:, 2] = 1e-3 * (np.arange(200) >= 107)
    options = dict(loss="squared", penalty=penalty, alphas=3, sample_weight=weights)
    found = rg.glm_path(spread(X).map_blocks(store), spread(y), **options).alphas
    np.testing.assert_allclose(found, rg.glm_path(X, y, **options).alphas)
    assert found[-1] < 1e-11 * found[0]


def test_the_log_loss_is_clipped_and_long_shuffles_are_those_in_memory():
    rng, n = np.random.default_rng(0), 220_000
    y = rng.random(n) < 0.5
    X = rng.normal(size=(n, 1)) + y[:, None]
    X[np.argmin(y)] = 2e3
    model = rg.GLMClassifierCV(alphas=[0.01], cv=2, scoring="neg_log_loss", tol=1e-12)
    expected = model.fit(X, y).cv_results_
    found = model.fit(spread(X, 70_000), spread(y, 70_000)).cv_results_
    for key in "split0_test_score", "split1_test_score":
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-6)


def joined(how):
    """A frame whose rows are sent among its partitions, and the same rows in memory."""
    rng = np.random.default_rng(0)
    left = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "c"]).assign(key=range(600))
    right = left[["key"]].assign(y=2 * left.a + rng.normal(size=600), w=rng.random(600))
    whole = left.merge(right)
    if how == "shuffle":
        return dd.from_pandas(whole, 4).shuffle("key", ignore_index=True), whole
    return dd.from_pandas(left, 4).merge(dd.from_pandas(right[::-1], 3, sort=False)), whole


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
@pytest.mark.parametrize("how", ["merge", "shuffle"])
def test_the_columns_of_a_joined_frame_stay_together(how, scheduler):
    (lazy, whole), columns = joined(how), ["a", "b", "c"]
    expected = LinearRegression().fit(whole[columns], whole.y, whole.w)
    with dask.config.set(scheduler=scheduler):
        model = rg.GLMRegressor().fit(lazy[columns], lazy.y, lazy.w)
        score = model.score(lazy[columns], lazy.y)
        with pytest.raises(ValueError, match="X and y are shuffled separately"):
            model.fit(lazy[columns].to_dask_array(), lazy.y.to_dask_array())
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert score == pytest.approx(expected.score(whole[columns], whole.y))


def changing(values, change, after=0):
    """Two blocks, which pass through `change` from each one's `after`-th computation on."""
    calls = [itertools.count(), itertools.count()]

    def read(block, block_id):
        call = next(calls[block_id[0]])
        return block if call < after else change(block, np.random.default_rng(call))

    return spread(values, len(values) // 2).map_blocks(read, meta=values[:0])


def reorder(block, rng):
    return rng.permutation(block)


@pytest.mark.parametrize("after", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("X", reorder),
        ("y", reorder),
        ("sample_weight", reorder),
        ("offset", reorder),
        ("X", lambda X, rng: X + np.outer(rng.normal(size=len(X)), [0, 0.01, 0])),
        ("y", lambda y, rng: y + rng.random()),
    ],
)
def test_data_that_changes_is_a_prompt_error(name, change, after):
    rng = np.random.default_rng(0)
    X, (y, weights, offset) = rng.normal(size=(200, 3)), rng.random((3, 200))
    X[:, 0] = 1.7e12 + 1e9 * X[:, 0]
    data = dict(X=X, y=y, sample_weight=weights, offset=offset)
    lazy = {key: spread(values, 100) for key, values in data.items()}
    lazy[name] = changing(data[name], change, after)

    def fit():
        with pytest.raises(ValueError, match="the data changed between two rounds"):
            rg.GLMRegressor("poisson").fit(**lazy)

    assert rounds(fit) <= 3


def test_rounding_that_differs_between_rounds_is_no_change():
    X, y, _, _ = draw("logistic", 200)
    lazy = changing(X, lambda block, rng: block * (1 + 1e-15 * rng.normal(size=block.shape)))
    found, expected = (rg.GLMClassifier().fit(each, y).coef_ for each in (lazy, X))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_folds_do_not_leak_when_rows_come_in_a_new_order(loss):
    """y is noise, so a fit of 40 columns scores well only on rows that it has seen."""
    table = np.random.default_rng(0).normal(size=(120, 41))
    model = model_for(loss, cv=True, penalty="l2", alphas=[0.01], tol=1e-10)

    def score(table, seed=0):
        y = table[:, 0] if loss == "squared" else table[:, 0] > 0
        model.set_params(random_state=seed).fit(table[:, 1:], y)
        return model.cv_results_["mean_test_score"].item()

    honest = [score(table, seed) for seed in range(50)]
    with dask.config.set(scheduler="synchronous"):
        found = [score(changing(table, reorder), seed) for seed in range(6)]
        assert np.mean(found) == pytest.approx(np.mean(honest), abs=3 * np.std(honest) / np.sqrt(6))
        assert score(changing(table, reorder, after=3)) == pytest.approx(found[0])
        model.set_params(cv=KFold(3))
        with pytest.raises(ValueError, match="new order"):
            score(changing(table, reorder))


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_blocks_of_pydata_sparse(fill):
    X, y, _, _ = draw("squared", 200)
    X[X < 0] = fill
    convert = partial(pydata_sparse.COO.from_numpy, fill_value=fill)
    lazy, targets = (spread(part).map_blocks(convert, meta=convert(part[:0])) for part in (X, y))
    model, expected = rg.GLMRegressor().fit(lazy, targets), LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.predict(lazy).compute(), expected.predict(X), atol=1e-9)
    assert model.score(lazy, targets) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("name", ["chunks", "_mask"])
def test_a_column_may_have_the_name_of_an_arrays_attribute(name):
    X, y, _, _ = draw("squared", 200)
    frame = pd.DataFrame(X[:, :2], columns=[name, "x"])
    lazy = dd.from_pandas(frame.assign(y=y), 3)
    model = rg.GLMRegressor().fit(lazy[[name, "x"]], lazy["y"])
    expected = LinearRegression().fit(X[:, :2], y).predict(X[:, :2])
    np.testing.assert_allclose(model.predict(lazy[[name, "x"]]).compute(), expected, atol=1e-9)


@pytest.mark.parametrize("longest", [2, 2000])
def test_the_duration_between_two_times_is_found(longest):
    X, duration, y = times(longest)
    model = rg.GLMRegressor().fit(spread(X), spread(y))
    apart = LinearRegression().fit(np.c_[duration, (X[:, 0] - X[:, 0].mean()) / 1e10], y)
    assert model.converged_
    assert model.coef_[1] == pytest.approx(apart.coef_[0], rel=1e-3)


def test_a_code_for_a_missing_target_leaves_the_coefficients():
    X, y = line(200)
    y[0] = 20
    near = rg.GLMRegressor("huber", tol=1e-12).fit(X, y)
    y[0] = 9.97e36
    model = rg.GLMRegressor("huber").fit(spread(X), spread(y))
    np.testing.assert_allclose(model.coef_, near.coef_, atol=1e-4)


def test_rank_is_judged_by_the_stored_precision():
    rng = np.random.default_rng(0)
    X = rng.dirichlet([1, 1, 1], 200)
    y = X @ [1, 2, 3] + 0.1 * rng.normal(size=200)
    model = rg.GLMRegressor().fit(spread(X.astype("f4")), spread(y))
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-3)


def test_a_separated_fit_names_the_column():
    X, labels, _ = levels()
    frame = dd.from_pandas(X.assign(y=labels), 3)
    with pytest.warns(ConvergenceWarning, match="no minimiser.* by column 'c';"):
        rg.GLMClassifier(penalty="none").fit(frame.drop(columns="y"), frame.y)
