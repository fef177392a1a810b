import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rustglm.prox import ProxL1Ball, ProxL2Ball
from support import l1_projection


@pytest.mark.parametrize(
    ("prox", "w", "expected"),
    [
        (ProxL1Ball(1), [-3, 1], [-1, 0]),
        (ProxL1Ball(1), [3, -2.5], [0.75, -0.25]),
        (ProxL1Ball(1), [0.25, -0.5], [0.25, -0.5]),
        (ProxL1Ball(0), [2, -2], [0, 0]),
        (ProxL1Ball(1), [], []),
        (ProxL1Ball(1), [1e30, -1e30, 5], [0.5, -0.5, 0]),
        (ProxL2Ball(1), [3e200, -4e200], [0.6, -0.8]),
        (ProxL2Ball(1), [0, 0], [0, 0]),
        (ProxL2Ball(0), [1, 0], [0, 0]),
    ],
)
def test_known_projections(prox, w, expected):
    np.testing.assert_allclose(prox.call(w), expected)


@pytest.mark.parametrize(("ball", "norm"), [(ProxL1Ball, 1), (ProxL2Ball, 2)])
@pytest.mark.parametrize("radius", [0.1, 3, 100])
def test_the_nearest_point_is_cvxpys(ball, norm, radius):
    w, u = np.random.default_rng(0).standard_normal(30), cp.Variable(30)
    cp.Problem(cp.Minimize(cp.sum_squares(u - w)), [cp.norm(u, norm) <= radius]).solve("CLARABEL")
    np.testing.assert_allclose(ball(radius).call(w), u.value, atol=1e-4)


@given(
    st.integers(1, 20_000) | st.just(300_000),
    st.floats(-3, 5),
    st.integers(0, 3),
    st.integers(0, 99),
)
def test_the_l1_projection_equals_sorting(size, log_radius, digits, seed):
    w = np.random.default_rng(seed).standard_t(3, size).round(digits)
    radius = 10**log_radius
    np.testing.assert_allclose(ProxL1Ball(radius).call(w), l1_projection(w, radius), atol=1e-10)


@pytest.mark.parametrize("ball", [ProxL1Ball, ProxL2Ball])
def test_bad_input(ball):
    for w in [1, np.nan], [np.inf], [[1.0]]:
        with pytest.raises(ValueError, match="coeffs"):
            ball(1).call(w)
    with pytest.raises(ValueError, match="radius"):
        ball(-1)
