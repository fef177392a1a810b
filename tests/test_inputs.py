"""Every form of input gives the dense answer, and bad input a clear error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rustglm as rg
from scipy import sparse
from support import LOSSES, TOY_A, estimator, fitted, sample, storages

X = np.round(np.abs(sample("logistic", 60, 12)[0]))
Y = sample("logistic", 60, 12)[1]
NAMES = [f"c{j}" for j in range(12)]


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[:] = array
    return raw


def with_indices(matrix, dtype):
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def untidy(kind, array):
    """Each cell stored as 1 and the rest, with stored zeros, in falling order."""
    lines = array if kind is sparse.csr_array else array.T
    count, width = lines.shape
    data = np.hstack([np.ones_like(lines), lines[:, ::-1] - 1]).ravel()
    indices = np.tile(np.arange(width)[::-1], 2 * count)
    return kind((data, indices, np.arange(count + 1) * 2 * width), shape=array.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.DataFrame(a, columns=NAMES),
    "pandas, nullable": lambda a: pd.DataFrame(a, columns=NAMES).astype("Int64"),
    "pandas, sparse": lambda a: pd.DataFrame(a).astype(pd.SparseDtype(float, 0)),
    "polars": lambda a: pl.DataFrame(a, schema=NAMES),
    "csr, 64-bit": lambda a: with_indices(sparse.csr_array(a), np.int64),
    "csc, 64-bit": lambda a: with_indices(sparse.csc_array(a), np.int64),
    "csr, float32": lambda a: sparse.csr_array(a, dtype=np.float32),
    "csr, uint8": lambda a: sparse.csr_array(a, dtype=np.uint8),
    "csr, untidy": lambda a: untidy(sparse.csr_array, a),
    "csc, untidy": lambda a: untidy(sparse.csc_array, a),
    "coo, untidy": lambda a: untidy(sparse.csr_array, a).tocoo(),
    **{t: lambda a, t=t: a.astype(t) for t in ["float32", "float16", "int64", "uint8", "object"]},
    **{
        f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")
        for name in ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
        for kind in ["array", "matrix"]
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_form_gives_the_dense_answer_and_is_untouched(loss, form):
    model = estimator(loss, penalty="elasticnet", alpha=0.01, standardize=True, tol=1e-13)
    expected, predictions = np.hstack(fitted(model.fit(X, Y))), model.predict(X)
    given = FORMS[form](X)
    stored = vars(given).get("data") if sparse.issparse(given) else np.asarray(given)
    before = pickle.dumps(stored)
    np.testing.assert_allclose(np.hstack(fitted(model.fit(given, Y))), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict(given), predictions, atol=1e-6)
    assert pickle.dumps(stored) == before


@pytest.mark.parametrize("frame", ["pandas", "polars"])
def test_frames_keep_their_names(frame):
    model = rg.GLMClassifier().fit(FORMS[frame](X), Y)
    assert model.feature_names_in_.tolist() == NAMES
    assert rg.glm_path(FORMS[frame](X), Y, loss="squared").feature_names.tolist() == NAMES
    with pytest.raises(ValueError, match="feature names"):
        model.predict(FORMS[frame](X)[NAMES[::-1]])


@storages
def test_booleans(store):
    expected = rg.GLMClassifier().fit(store(1.0 * (X > 0)), Y).coef_
    np.testing.assert_array_equal(rg.GLMClassifier().fit(store(X > 0), Y > 0).coef_, expected)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], [3, 7], [0.5, 1.5], ["no", "yes"], np.array(["a", "b"], object)],
    ids=str,
)
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, pd.Categorical])
def test_any_two_labels(labels, wrap):
    reference = rg.GLMClassifier().fit(X, Y)
    model = rg.GLMClassifier().fit(X, wrap(np.asarray(labels)[Y.astype(int)]))
    assert model.classes_.tolist() == list(labels)
    np.testing.assert_array_equal(model.coef_, reference.coef_)
    assert model.predict(X).tolist() == [labels[int(k)] for k in reference.predict(X)]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_memory_mapped_read_only_arrays(is_sparse, tmp_path):
    def mapped(name, array):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    given, rows = mapped("X", X), [Y, np.arange(60.0), np.cos(np.arange(60))]
    if is_sparse:
        given = untidy(sparse.csr_array, X)
        for part in "data", "indices", "indptr":
            setattr(given, part, mapped(part, getattr(given, part)))
    model = rg.GLMRegressor("poisson", standardize=True, alpha=0.1, tol=1e-13)
    found = model.fit(given, *(mapped(str(k), row) for k, row in enumerate(rows))).coef_
    np.testing.assert_allclose(found, model.fit(X, *rows).coef_, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(700, 11), (20, 90)], ids=str)
def test_a_non_finite_entry_is_named(shape, loss, store, value):
    clean, y = sample(loss, *shape)
    dirty = clean.copy()
    dirty[17, 10] = value
    dirty = store(dirty)
    model = estimator(loss, penalty="l1", alpha=1e3, warm_start=True).fit(clean, y)
    calls = [
        lambda: model.predict(dirty),
        lambda: model.fit(dirty, y),
        lambda: estimator(loss).fit(dirty, y, sample_weight=np.arange(len(y)) != 17),
        lambda: estimator(loss, alpha=1, penalty_factor=np.inf).fit(dirty, y),
        lambda: rg.glm_path(dirty, y, loss=loss, standardize=True),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="NaN or infinity at row 17, column 10"):
            call()


def corrupted(kind, part, position, value):
    matrix = kind(X)
    if position is None:
        setattr(matrix, part, getattr(matrix, part)[:-1])
    else:
        setattr(matrix, part, getattr(matrix, part).astype(np.min_scalar_type(-abs(value) - 2**20)))
        getattr(matrix, part)[position] = value
    return matrix


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.bsr_array])
@pytest.mark.parametrize(
    "damage",
    [
        ("indices", 3, 10**6),
        ("indices", 3, -1),
        ("indices", 3, 2**32 + 1),
        ("indices", None, 0),
        ("indptr", 0, 1),
        ("indptr", 2, -5),
        ("indptr", -1, 10**6),
        ("indptr", None, 0),
        ("data", None, 0),
    ],
    ids=str,
)
def test_corrupt_compressed_structure(kind, damage):
    with pytest.raises(ValueError, match="corrupt sparse structure"):
        rg.GLMClassifier().fit(corrupted(kind, *damage), Y)


@pytest.mark.parametrize("damage", [("row", 0, 10**6), ("col", 0, -1), ("data", None, 0)], ids=str)
def test_corrupt_coordinates(damage):
    with pytest.raises(ValueError, match="corrupt sparse structure"):
        rg.GLMClassifier().fit(X, Y).predict(corrupted(sparse.coo_array, *damage))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(X=np.ones(4)), "2D"),
        (dict(X=np.ones((4, 0))), "0 feature"),
        (dict(X=[["a"]] * 4), "string"),
        (dict(X=np.ones((4, 1), "datetime64[s]")), "X must hold real numbers"),
        (dict(X=np.ma.masked_less(TOY_A[0], 0)), "masked"),
        (dict(X=sparse.csr_array((4, 2**30))), "above the limit"),
        (dict(y=[1, 2, 3]), "inconsistent"),
        (dict(y=np.ones((4, 2, 2))), "y must have one or two dimensions"),
        (dict(y=[1, 2, np.nan, 3]), r"y\[2\] is nan"),
        (dict(y=[1, -2, 3, 4]), r"negative; y\[1\]"),
        (dict(y=list("abcd")), "y must hold real numbers"),
        (dict(sample_weight=[1, -1, 1, 1]), r"negative; sample_weight\[1\]"),
        (dict(sample_weight=[0, 0, 0, 0]), "sample_weight"),
        (dict(sample_weight=[1, 1]), "sample_weight must have shape"),
        (dict(sample_weight=[1e308] * 4), "sample_weight overflows"),
        (dict(offset=[0, 0, 0, -np.inf]), r"offset\[3\]"),
        (dict(loss="logistic"), "loss must be one of"),
        (dict(penalty="lasso"), "penalty must be one of"),
        (dict(penalty="l1"), "GLMRegressorCV"),
        (dict(penalty="none", alpha=1), "alpha has no effect"),
        (dict(penalty="none", penalty_factor=[1]), "penalty_factor has no effect"),
        (dict(l1_ratio=0.5), "l1_ratio has no effect"),
        (dict(feature_groups=[0]), "feature_groups has no effect"),
        (dict(penalty="elasticnet", alpha=1, l1_ratio=2), "l1_ratio"),
        (dict(alpha=-1), "alpha"),
        (dict(alpha=np.nan), "alpha"),
        (dict(penalty_factor=[-1]), "penalty_factor"),
        (dict(penalty_factor=[1, 1]), "penalty_factor"),
        (dict(penalty_factor=[np.inf], bounds=(1, 2)), "penalty_factor"),
        (dict(bounds=(1, 0)), "bounds"),
        (dict(bounds=(np.nan, 0)), "bounds"),
        (dict(bounds=0), "bounds"),
        (dict(fit_intercept="no"), "fit_intercept"),
        (dict(solver="lbfgs"), "solver"),
        (dict(tol=0), "tol"),
        (dict(max_iter=0), "max_iter"),
        (dict(n_jobs=0), "n_jobs"),
        (dict(random_state="seed"), "random_state"),
        (dict(verbose="yes"), "verbose"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_the_earlier_fit_survives(arguments, message):
    model = rg.GLMRegressor("poisson").fit(X, Y)
    expected, good = model.predict(X), model.get_params()
    call = dict(X=TOY_A[0], y=[1, 2, 3, 4]) | {k: v for k, v in arguments.items() if k not in good}
    model.set_params(**{k: v for k, v in arguments.items() if k in good})
    with pytest.raises(ValueError, match=message):
        model.fit(**call)
    np.testing.assert_array_equal(model.set_params(n_jobs=None).predict(X), expected)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2.5, 2], {}, "continuous"),
        ([0, 1, np.nan, 1], {}, r"y\[2\]"),
        (["a", "b", None, "a"], {}, r"missing label; y\[2\]"),
        (pd.Series(["a", "a", pd.NA, "a"], dtype="string"), {}, r"missing label; y\[2\]"),
        (np.array([1, "a", 1, "a"], object), {}, "mixes label types"),
        ([0, 1, 0, 1], dict(class_weight={"1": 2}), "class_weight has"),
        ([0, 1, 0, 1], dict(class_weight={1: -2}), r"class_weight\[1\]"),
        ([0, 1, 0, 1], dict(class_weight="auto"), "class_weight must be"),
    ],
)
def test_bad_labels(y, options, message):
    with pytest.raises(ValueError, match=message):
        rg.GLMClassifier(**options).fit(TOY_A[0], y)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr"])
def test_a_repeated_boolean_entry_counts_once(layout):
    true, indices, indptr = np.ones(3, bool), [0, 0, 1], [0, 2, 3]
    matrix = {
        "coo": lambda: sparse.coo_array((true, (indices, indices))),
        "csr": lambda: sparse.csr_array((true, indices, indptr)),
        "csc": lambda: sparse.csc_array((true, indices, indptr)),
        "bsr": lambda: sparse.bsr_array((true.reshape(3, 1, 1), indices, indptr)),
    }[layout]()
    model = rg.GLMRegressor(fit_intercept=False).fit(matrix, [3, 5])
    np.testing.assert_allclose(model.coef_, [3, 5])
    assert len(matrix.data) == 3
