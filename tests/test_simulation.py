import json
import pickle

import numpy as np
import pytest
from rustglm import _core
from rustglm.linear_model import SimuLinReg, SimuLogReg, SimuPoisReg
from rustglm.simulation import (
    features_normal_cov_toeplitz,
    features_normal_cov_uniform,
    features_sparse,
    weights_sparse_exp,
    weights_sparse_gauss,
)
from scipy import sparse, stats
from scipy.linalg import toeplitz
from scipy.special import expit

# ruff: noqa: NPY002

W = np.array([0.5, -0.3, 0.2])
simulators = pytest.mark.parametrize("Simu", [SimuLinReg, SimuLogReg, SimuPoisReg])


def simulate(Simu, weights=W, **options):
    return Simu(weights, verbose=False, **options).simulate()


def labels_of(Simu):
    return lambda **options: simulate(Simu, n_samples=150_000, **options)[1]


SOURCES = {
    "weights": lambda **options: weights_sparse_gauss(200_000, 1000, **options),
    "toeplitz": lambda **options: features_normal_cov_toeplitz(3001, 70, **options),
    "wide": lambda **options: features_normal_cov_toeplitz(5, 40_000, **options),
    "uniform": lambda **options: features_normal_cov_uniform(3001, 70, **options),
    "sparse": lambda **options: features_sparse(5001, 300, 0.1, **options).toarray(),
    **{Simu.__name__: labels_of(Simu) for Simu in (SimuLinReg, SimuLogReg, SimuPoisReg)},
}
sources = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


def follows(sample, law):
    return stats.kstest(sample, law).pvalue > 1e-4


@sources
def test_a_seed_gives_the_same_bits_at_any_thread_count(source, monkeypatch):
    monkeypatch.setattr(_core, "available_cores", lambda: 8)
    found = []
    for threads in "1", "2", "5":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(source(seed=3).tobytes())
    assert len(set(found)) == 1
    assert source(seed=2**70).tobytes() != found[0]


@sources
def test_only_a_missing_seed_uses_the_global_state(source):
    np.random.seed(0)
    first, second = source(), source()
    np.random.seed(0)
    source(seed=1)
    assert np.array_equal(source(seed=-1), first)
    assert not np.array_equal(first, second)


@sources
def test_float32_is_float64_rounded(source):
    single = source(seed=0, dtype=np.float32)
    assert single.dtype == np.float32
    assert np.isclose(single, source(seed=0), atol=1e-5).mean() > 0.9999


def test_sparse_weights_are_normal_at_uniform_places():
    weights = weights_sparse_gauss(100_000, 5000, std=3, seed=0)
    assert np.count_nonzero(weights) == 5000
    assert follows(weights[weights != 0] / 3, "norm")
    supports = [tuple(weights_sparse_gauss(5, 2, seed=seed) != 0) for seed in range(2000)]
    counts = np.unique(supports, axis=0, return_counts=True)[1]
    assert len(counts) == 10
    assert stats.chisquare(counts).pvalue > 1e-4


def test_exponential_weights_alternate_from_minus_one():
    expected = [-1, np.exp(-0.5), -np.exp(-1), 0, 0]
    assert weights_sparse_exp(n_weights=5, nnz=3, scale=2) == pytest.approx(expected)


@pytest.mark.parametrize("function", [weights_sparse_gauss, weights_sparse_exp])
def test_nnz_is_capped_with_a_warning(function):
    with pytest.warns(RuntimeWarning, match="nnz"):
        assert function(4, 10**30, seed=0).all()
    assert not function(4, 0, seed=0).any()


@pytest.mark.parametrize("correlation", [-1, -0.7, 0, 0.5, 1])
def test_toeplitz_features_have_their_covariance(correlation):
    X = features_normal_cov_toeplitz(100_000, 6, correlation, seed=0)
    assert np.allclose(np.cov(X.T), toeplitz(float(correlation) ** np.arange(6)), atol=0.02)
    assert all(follows(column, "norm") for column in X.T)
    assert len(np.unique(X[:, 0])) == len(X)


def test_rows_from_neighbouring_streams_are_independent():
    X = features_normal_cov_toeplitz(40, 40_000, 0, seed=0)
    assert np.allclose(np.corrcoef(X), np.eye(40), atol=0.025)


def test_uniform_features_have_a_true_covariance():
    X = features_normal_cov_uniform(20_000, 200, seed=0)
    covariance = np.cov(X.T)
    between = covariance[np.triu_indices(200, 1)]
    assert np.allclose(np.diag(covariance), 1, atol=0.05)
    assert between.mean() == pytest.approx(0.5, abs=0.05)
    assert between.std() == pytest.approx(0.17, abs=0.03)
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert follows(X[:, 7], "norm")


def test_sparse_entries_are_independent_and_normal():
    X = features_sparse(50_000, 20, 0.15, seed=0)
    X.check_format(full_check=True)
    assert X.format == "csr"
    assert X.has_canonical_format
    assert follows(X.data, "norm")
    present = X.toarray() != 0
    assert np.allclose(present.mean(axis=0), 0.15, atol=0.007)
    assert np.allclose(np.corrcoef(present.T), np.eye(20), atol=0.025)


def test_sparse_features_at_the_extremes():
    densities = 0, -0.0, 5e-324, 1
    assert [features_sparse(7, 5, density, seed=0).nnz for density in densities] == [0, 0, 0, 35]
    X = features_sparse(100_000, 10**8, 1e-8, seed=0)
    assert X.nnz == pytest.approx(100_000, rel=0.02)
    assert follows(X.indices / 10**8, "uniform")


def test_linear_labels_have_normal_noise_that_is_independent_of_the_features():
    X, y = simulate(SimuLinReg, W[:1], intercept=2, n_samples=100_000, std=3, seed=0)
    noise = (y - X @ W[:1] - 2) / 3
    assert follows(noise, "norm")
    assert abs(np.corrcoef(noise, X[:, 0])[0, 1]) < 0.015


def test_logistic_labels_are_calibrated():
    X, y = simulate(SimuLogReg, 3 * W, intercept=-1, n_samples=100_000, seed=0)
    p = expit(X @ (3 * W) - 1)
    assert set(y) == {-1, 1}
    for rows in np.split(np.argsort(p), 10):
        assert abs(np.sum((y[rows] > 0) - p[rows])) < 4 * np.sqrt(p[rows] @ (1 - p[rows]))
    assert list(SimuLogReg.sigmoid(np.array([-1e4, 0, 1e4]))) == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("link", "intercept"),
    [("exponential", -800), ("exponential", 0), ("exponential", 12), ("identity", 12)],
)
def test_poisson_labels_have_their_law(link, intercept):
    X, y = simulate(SimuPoisReg, intercept=intercept, n_samples=50_000, link=link, seed=0)
    z = X @ W + intercept
    law = stats.poisson(z if link == "identity" else np.exp(z))
    # A uniform point of the distribution function's jump at y is uniform on (0, 1).
    assert follows(law.cdf(y) - np.random.default_rng(0).random(len(y)) * law.pmf(y), "uniform")


@simulators
@pytest.mark.parametrize("store", [np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
def test_given_features_decide_the_dtype_and_any_storage_gives_the_same_labels(Simu, store):
    dense = features_sparse(200, 3, 0.5, "float32", seed=0).toarray()
    X, y = simulate(Simu, features=store(dense), seed=0)
    assert sparse.issparse(X) == sparse.issparse(store(dense))
    assert X.dtype == y.dtype == np.float32
    assert np.allclose(y, simulate(Simu, features=dense, seed=0)[1], atol=1e-6)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
@pytest.mark.parametrize(
    ("scaling", "store", "expected"),
    [
        ("standard", np.array, [[-(1.5**0.5), 0, 1.5**0.5], [0] * 3, [0] * 3]),
        ("min-max", np.array, [[0, 0.5, 1], [0] * 3, [0] * 3]),
        ("norm", np.array, [[0, 0.2**0.5, 0.8**0.5], [3**-0.5] * 3, [0] * 3]),
        ("norm", sparse.csr_array, [[0, 0.2**0.5, 0.8**0.5], [3**-0.5] * 3, [0] * 3]),
    ],
)
def test_scaling_comes_before_the_labels_and_spares_the_input(scaling, store, expected, size):
    original = size * np.array([[0, 0.1, 0], [1, 0.1, 0], [2, 0.1, 0]])
    given = store(original)
    X, y = simulate(SimuLinReg, features=given, n_samples=3, std=0, features_scaling=scaling)
    assert np.allclose(X @ np.eye(3), np.transpose(expected))
    assert np.allclose(y, W @ expected)
    assert np.array_equal(given @ np.eye(3), original)


@simulators
def test_a_simulator_prints_pickles_and_repeats(Simu, capsys):
    simulator = Simu(list(W), features_type="cov_uniform", seed=np.int64(4))
    X, y = simulator.simulate()
    assert Simu.__name__ in capsys.readouterr().out
    assert simulator.features is X
    assert simulator.labels is y
    assert np.array_equal(pickle.loads(pickle.dumps(simulator)).simulate()[1], y)
    shown = json.loads(str(simulator))
    assert (shown["name"], shown["n_features"], shown["seed"]) == (Simu.__name__, 3, 4)
    assert shown["time_elapsed"] > 0
    assert not {"weights", "features", "labels"} & set(shown)


@pytest.mark.parametrize("option", ["features_type", "features_scaling", "link"])
def test_an_unknown_option_warns_and_stands_for_the_default(option):
    with pytest.warns(UserWarning, match=option):
        y = simulate(SimuPoisReg, seed=0, **{option: "other"})[1]
    assert np.array_equal(y, simulate(SimuPoisReg, seed=0)[1])


def test_assigned_attributes_are_used_and_checked():
    simulator = SimuLinReg(W, std=0, n_samples=3, verbose=False)
    simulator.features = np.eye(3)
    assert np.array_equal(simulator.simulate()[1], W)
    simulator.std = -1
    with pytest.raises(ValueError, match="std"):
        simulator.simulate()


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (weights_sparse_gauss, {"n_weights": 0}),
        (weights_sparse_gauss, {"nnz": -1}),
        (weights_sparse_gauss, {"std": np.nan}),
        (weights_sparse_gauss, {"std": 1e300, "dtype": "float32"}),
        (weights_sparse_exp, {"scale": 0}),
        (weights_sparse_exp, {"seed": "1"}),
        (features_normal_cov_toeplitz, {"cov_corr": 1.1}),
        (features_normal_cov_toeplitz, {"cov_corr": np.nan}),
        (features_normal_cov_toeplitz, {"n_samples": 10**30}),
        (features_normal_cov_uniform, {"n_features": 2.0}),
        (features_normal_cov_uniform, {"dtype": int}),
        (features_normal_cov_uniform, {"seed": 0.5}),
        (features_sparse, {"density": 2, "n_samples": 3, "n_features": 3}),
    ],
)
def test_a_bad_argument_is_named(function, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        function(**options)


@pytest.mark.parametrize(
    ("Simu", "options"),
    [
        (SimuLogReg, {"weights": []}),
        (SimuLogReg, {"weights": [1, np.nan]}),
        (SimuLogReg, {"weights": [1e308] * 3}),
        (SimuLogReg, {"intercept": np.inf}),
        (SimuLogReg, {"features": np.full((200, 3), np.nan)}),
        (SimuLogReg, {"features": np.ones((200, 4))}),
        (SimuLogReg, {"features": "text"}),
        (SimuLogReg, {"n_samples": 5, "features": np.eye(3)}),
        (SimuLogReg, {"features_type": "given"}),
        (SimuLogReg, {"features_scaling": "standard", "features": sparse.eye(200, 3)}),
        (SimuLinReg, {"std": 1e300, "dtype": "float32"}),
        (SimuPoisReg, {"link": "identity"}),
        (SimuPoisReg, {"link": None}),
        (SimuPoisReg, {"weights": [1000.0]}),
    ],
)
def test_a_bad_argument_of_a_simulator_is_named(Simu, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate(Simu, seed=0, **options)


@pytest.mark.parametrize("function", [features_normal_cov_toeplitz, features_sparse])
def test_an_impossible_size_is_refused_at_once(function):
    with pytest.raises(MemoryError):
        function(2**31 - 1, 2**27, 0.5, seed=0)
