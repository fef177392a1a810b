"""tick's proximal operators."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rustglm import prox as P
from toolbox import minimise, operators, penalty

NAMES = [prox.name for prox in operators(1, None)]
each_operator = pytest.mark.parametrize("index", range(len(NAMES)), ids=NAMES)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("span", [None, (2, 8)])
@each_operator
def test_call_and_value_are_cvxpys(index, span, positive):
    prox = operators(0.4, span)[index]
    for member in getattr(prox, "proxs", [prox]):
        member.positive = positive
    v = np.random.default_rng(index).standard_normal(9 if span else 6) + 0.3
    if positive and prox.name == "ProxNuclear":
        with pytest.raises(ValueError, match="GFB"):
            prox.call(v)
        return
    u = cp.Variable(len(v))
    size, rules = penalty(prox, u)
    minimise(cp.sum_squares(u - v) / 2 + 0.7 * size, rules)
    np.testing.assert_allclose(prox.call(v, 0.7), u.value, atol=3e-5)
    expected = np.inf if prox.name == "ProxEquality" else penalty(prox, cp.Constant(v))[0].value
    assert prox.value(v) == pytest.approx(expected)


@each_operator
def test_forms_of_a_call(index):
    prox, v = operators(0.4, (1, 7))[index], np.random.default_rng(0).standard_normal(8)
    expected, v.flags.writeable = prox.call(v), False
    for out in np.empty(8), np.empty(8, np.float32), np.empty(16)[::2]:
        assert prox.call(v, out=out) is out
        np.testing.assert_allclose(out, expected, rtol=1e-6)
    own = v.copy()
    assert prox.call(own, out=own) is own
    assert np.array_equal(own, expected)
    assert np.array_equal(pickle.loads(pickle.dumps(prox)).call(list(v)), expected)
    assert prox.astype("float32").call(v).dtype == np.float32
    assert json.loads(str(prox))["name"] == prox.name
    for bad in v[:3], np.full(8, np.nan), np.ones((8, 1)):
        with pytest.raises(ValueError, match=r"coeffs|range"):
            prox.call(bad)


@given(st.integers(1, 3000), st.floats(-3, 3), st.integers(0, 99), st.booleans())
def test_total_variation_is_optimal_on_long_signals(size, log_strength, seed, smooth):
    v = np.random.default_rng(seed).standard_normal(size)
    v, strength = v.cumsum().cumsum() / size if smooth else v, 10**log_strength
    u = P.ProxTV(strength).call(v)
    dual, jumps = np.cumsum(u - v), np.sign(np.diff(u))
    assert abs(dual[-1]) < 1e-7
    assert (np.abs(dual) < strength + 1e-7).all()
    np.testing.assert_allclose(dual[:-1][jumps != 0], strength * jumps[jumps != 0], atol=1e-7)


@given(st.integers(1, 70), st.floats(-2, 2), st.integers(0, 99), st.booleans())
def test_each_block_is_treated_as_a_vector_of_its_own(longest, log_strength, seed, alike):
    rng, strength = np.random.default_rng(seed), 10**log_strength
    lengths = np.full(14, 1 + longest // 2) if alike else rng.integers(1, longest + 1, 9)
    starts, v = lengths.cumsum() - lengths, rng.standard_normal(lengths.sum()).round(1)
    parts = np.split(v, starts[1:])
    levels = [P.ProxTV(strength).call(part) for part in parts]
    for prox, expected in [
        (P.ProxGroupL1, [P.ProxL2(strength).call(part) for part in parts]),
        (P.ProxBinarsity, [level - level.mean() for level in levels]),
    ]:
        found = prox(strength, starts, lengths).call(v)
        np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-13)


def test_a_used_operator_follows_every_change():
    v, groups, weighted = np.full(4, 3.0), P.ProxGroupL1(1, [0], [2]), P.ProxL1w(1, np.zeros(4))
    both = P.ProxMulti([groups, weighted])
    np.testing.assert_allclose(both.call(v), [2, 2, 3, 3])
    groups.blocks_start, weighted.weights[0] = [2], 0.5
    np.testing.assert_allclose(both.call(v), [2.5, 3, 2, 2])
    np.testing.assert_allclose(groups.call(np.full(5, 3.0)), [3, 3, 2, 2, 3])
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(groups)).blocks_start[0] = 1
    weighted.weights[1] = -1
    with pytest.raises(ValueError, match="weights"):
        both.call(v)


def test_a_step_for_each_entry():
    assert P.ProxL1(1, (1, 3)).call([5.0, 5, 5], step=[1, 2]).tolist() == [5, 4, 3]
    with pytest.raises(ValueError, match="separable"):
        P.ProxTV(1).call([1.0, 2], step=[1, 2])


def test_groups_clip_and_then_shrink():
    for prox in P.ProxL2(1, positive=True), P.ProxGroupL1(1, [0], [2], positive=True):
        np.testing.assert_allclose(prox.call([3, -4]), [3 - 2**0.5, 0])


def test_only_the_current_parameters_count():
    prox = pickle.loads(pickle.dumps(P.ProxGroupL1(9, [0], [1])))
    prox.strength = 1
    assert prox.call([3.0]).tolist() == [2]
    with pytest.raises(AttributeError, match="strenght"):
        prox.strenght = 2


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: P.ProxL1(-1), "strength"),
        (lambda: P.ProxL1(1, (2, 2)), "range"),
        (lambda: P.ProxL1w(1, [1]).call([1, 2]), "weights"),
        (lambda: P.ProxL1w(1, [-1]), "weights"),
        (lambda: P.ProxElasticNet(1, 2), "ratio"),
        (lambda: P.ProxSlope(1, 1.5), "fdr"),
        (lambda: P.ProxGroupL1(1, [0, 1], [2, 2]), "overlap"),
        (lambda: P.ProxGroupL1(1, [0], [3]).call([1, 2]), "blocks"),
        (lambda: P.ProxBinarsity(1, [0], [0]), "blocks"),
        (lambda: P.ProxNuclear(1, 2).call([1, 2, 3]), "n_rows"),
        (lambda: P.ProxMulti([1]), "proxs"),
        (lambda: P.ProxL1(1).call([1], step=-1), "step"),
        (lambda: P.ProxL1(1).call([1], out=np.empty(2)), "out"),
    ],
)
def test_bad_input_is_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()


@pytest.mark.parametrize("cut", [0, 1e-9, 1e-3, 1, 1e3])
@pytest.mark.parametrize("shape", [(20, 30), (30, 20), (1, 5)])
def test_nuclear_is_exact_at_any_spread_of_singular_values(shape, cut):
    left, values, right = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), False)
    values = np.geomspace(5, 1e-10, len(values))
    found = P.ProxNuclear(cut, shape[0]).call((left * values @ right).ravel())
    np.testing.assert_allclose(found, (left * (values - cut).clip(0) @ right).ravel(), atol=1e-11)


@pytest.mark.parametrize("scale", [1e-250, 1e-170, 1e153, 1e290])
def test_nuclear_is_right_at_any_scale(scale):
    matrix = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 10]])
    left, values, right = np.linalg.svd(matrix)
    found = P.ProxNuclear(scale, 3).call(matrix.ravel() * scale) / scale
    np.testing.assert_allclose(found, (left * np.maximum(values - 1, 0) @ right).ravel())
    assert P.ProxNuclear(1, 3).value(matrix.ravel() * scale) / scale == pytest.approx(values.sum())


def test_nuclear_gives_the_value_of_a_matrix():
    matrix = np.diag([3.0, -4.0])
    for n_rows in None, 2:
        assert P.ProxNuclear(2, n_rows).value(matrix) == pytest.approx(14)
    with pytest.raises(ValueError, match="coeffs has 2 rows, but n_rows is 4"):
        P.ProxNuclear(2, 4).value(matrix)
