"""tick's solvers."""

import json
import pickle
import warnings
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from rustglm import linear_model as lm
from rustglm import prox as P
from rustglm import solver as S
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import TOY_A
from toolbox import MODELS, data_for, least_objective, mean_loss, minimise, operators, penalty

RIDGE = 0.05
KINKED = ["hinge", "absolute", "insensitive"]
STOCHASTIC = ["SGD", "AdaGrad", "SVRG", "SAGA", "SDCA"]
SOLVERS = ["GD", "AGD", "BFGS", "GFB", "SCPG", *STOCHASTIC]
SEPARABLE = ["ProxZero", "ProxPositive", "ProxL1", "ProxL1w", "ProxL2Sq", "ProxElasticNet"]
FORMS = {
    "dense": np.asarray,
    "csr": sparse.csr_matrix,
    "float32": lambda X: X.astype(np.float32),
    "csc float32": lambda X: sparse.csc_matrix(X, dtype=np.float32),
}


def make(name, **options):
    own = {
        "GFB": dict(step=0.1, max_iter=30_000),
        "SCPG": dict(step=1.0),
        "SGD": dict(step=20.0, epoch_size=20_000, max_iter=10),
        "AdaGrad": dict(step=0.3, epoch_size=20_000, max_iter=10),
        "SVRG": dict(step=0.02),
        "SAGA": dict(step=0.02),
        "SDCA": dict(l_l2sq=RIDGE),
    }.get(name, {})
    tol = 0 if name in ("SGD", "AdaGrad") else 1e-9 if name == "BFGS" else 1e-12
    seed = dict(seed=0) if name in STOCHASTIC else {}
    return getattr(S, name)(**dict(tol=tol, max_iter=5000, verbose=False) | own | seed | options)


def prox_for(model, index):
    prox = operators(RIDGE, (0, 6))[index]
    return P.ProxMulti([prox, P.ProxL2Sq(RIDGE, (7, 67))]) if model == "intercepts" else prox


@cache
def optimum(model, index, ridge):
    return least_objective(model, *data_for(model), prox_for(model, index), ridge)


def check(name, model, index, form, **options):
    X, y = data_for(model)
    if name == "SGD" and model in ("poisson", "identity", "linear"):
        # Its first steps must not overshoot.
        options = dict(step=1.0 if model in ("poisson", "identity") else 10.0) | options
    solver, prox = make(name, **options), prox_for(model, index)
    refused = (
        (model in KINKED and name not in ("SGD", "AdaGrad", "SDCA"))
        or (name, model) == ("SGD", "intercepts")
        or (name == "SCPG" and model != "identity")
        or (name == "BFGS" and operators(1, None)[index].name not in ("ProxZero", "ProxL2Sq"))
        or (name == "AdaGrad" and operators(1, None)[index].name not in SEPARABLE)
    )
    x0 = np.r_[np.zeros(6), 2] if model == "identity" and name != "SDCA" else None

    def solve():
        return solver.set_model(MODELS[model][0]().fit(FORMS[form](X), y)).set_prox(prox).solve(x0)

    if refused:
        with pytest.raises(ValueError, match=r"use (SDCA|AGD|SGD|SAGA)"):
            solve()
        return
    x, ridge = solve().astype(float), RIDGE * (name == "SDCA")
    size, rules = penalty(prox, cp.Constant(x))
    assert all(np.max(rule.violation()) < 1e-5 for rule in rules)
    found = (mean_loss(model, X, y, cp.Constant(x)) + size).value + ridge * x @ x / 2
    allowed = 2e-2 if name in ("SGD", "AdaGrad") else 1e-6
    assert -1e-6 < found - optimum(model, index, ridge) < allowed


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SOLVERS)
def test_each_solver_on_each_model(name, model, form):
    check(name, model, 4 if name == "BFGS" else 6, form)


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("index", range(14), ids=[prox.name for prox in operators(1, None)])
@pytest.mark.parametrize("name", SOLVERS)
def test_each_solver_with_each_operator(name, index, form):
    check(name, "identity" if name == "SCPG" else "logistic", index, form)


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("index", [2, 7])
@pytest.mark.parametrize(
    "options",
    [
        dict(variance_reduction="avg"),
        dict(variance_reduction="rand"),
        dict(step_type="bb"),
        dict(rand_type="perm"),
    ],
    ids=str,
)
def test_svrgs_options_change_its_course_but_not_its_end(options, index, form):
    check("SVRG", "logistic", index, form, **options)
    first, second = (solved("SVRG", max_iter=3, tol=0, **own).solution for own in ({}, options))
    assert not np.allclose(first, second, rtol=1e-6)


def solved(name, store=np.asarray, **options):
    X, y = data_for("logistic")
    solver = make(name, **options).set_model(lm.ModelLogReg().fit(store(X), y))
    solver.set_prox(P.ProxL2Sq(RIDGE) if name == "BFGS" else P.ProxElasticNet(RIDGE, 0.3)).solve()
    return solver


@pytest.mark.parametrize("name", [name for name in SOLVERS if name != "SCPG"])
def test_recording_storage_and_pickling_change_nothing(name):
    options = dict(epoch_size=50) if name in STOCHASTIC else {}
    first = solved(name, record_every=1, **options)
    second = pickle.loads(pickle.dumps(solved(name, record_every=7, print_every=5, **options)))
    assert np.array_equal(first.solution, second.solution)
    np.testing.assert_allclose(
        solved(name, sparse.csr_array, **options).solution, first.solution, atol=1e-5
    )
    history = first.get_history()
    assert history["obj"][-1] == pytest.approx(first.objective(first.solution))
    assert len({len(entries) for entries in history.values()}) == 1
    counts = [number + (name == "BFGS") for number in second.get_history("n_iter")]
    assert counts == [k for k in range(1, counts[-1]) if k % 7 == 0 or k % 5 == 0] + counts[-1:]
    assert json.loads(str(second))["model"]["name"] == "ModelLogReg"


@pytest.mark.parametrize("name", ["SGD", "SVRG", "SAGA", "SDCA", "AdaGrad"])
def test_no_false_convergence(name):
    X = np.array([[-2.0], [0], [0], [2]])
    model = lm.ModelLinReg(False).fit(X, 1.5 * X[:, 0])
    options = {"SDCA": dict(l_l2sq=1), "AdaGrad": dict(step=1.0)}.get(name, dict(step=0.1))
    warned = 0
    for seed in range(200):
        solver = getattr(S, name)(**options, tol=1e-10, max_iter=300, verbose=False, seed=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            w = solver.set_model(model).set_prox(P.ProxL1(1)).solve()[0]
        assert caught or w == pytest.approx(2 / 3 if name == "SDCA" else 1, abs=1e-3)
        assert all(warning.category is ConvergenceWarning for warning in caught)
        warned += bool(caught)
    # SGD is too slow to reach this tolerance. The others may not pass by always warning.
    assert warned < 100 or name == "SGD"


@pytest.mark.parametrize("name", ["SAGA", "SDCA"])
def test_the_last_row_is_drawn(name):
    model = lm.ModelLinReg(False).fit(np.ones((3, 1)), [0, 0, 3])
    found = make(name).set_model(model).set_prox(P.ProxZero()).solve()
    assert found[0] == pytest.approx(1 / (1 + RIDGE * (name == "SDCA")), abs=1e-5)


def test_the_momentum_is_fistas():
    model, step = lm.ModelLinReg().fit(*TOY_A), 0.01
    x = ahead = np.zeros(2)
    t = 1
    for _ in range(6):
        after, t_after = ahead - step * model.grad(ahead), (1 + (1 + 4 * t * t) ** 0.5) / 2
        x, ahead, t = after, after + (t - 1) / t_after * (after - x), t_after
    solver = S.AGD(step, 0, 6, linesearch=False, verbose=False).set_model(model)
    np.testing.assert_allclose(solver.set_prox(P.ProxZero()).solve(), x)


def test_a_sum_of_overlapping_penalties():
    X, y = data_for("linear")
    model, x = lm.ModelLinReg().fit(X, y), cp.Variable(7)
    for name, proxs in [
        ("GFB", [P.ProxTV(0.05, (0, 5)), P.ProxGroupL1(0.05, [1], [5]), P.ProxPositive((0, 3))]),
        ("AGD", P.ProxMulti([P.ProxL2Sq(0.3), P.ProxL1(0.05, (2, 6))])),
    ]:
        size, rules = penalty(proxs, x)
        minimise(mean_loss("linear", X, y, x) + size, rules)
        np.testing.assert_allclose(
            make(name).set_model(model).set_prox(proxs).solve(), x.value, atol=1e-4
        )
    with pytest.raises(ValueError, match="GFB"):
        make("AGD").set_model(model).set_prox(P.ProxMulti([P.ProxL1(1), P.ProxTV(1)])).solve()


def test_sdcas_dual():
    X, y = data_for("identity")
    y[::9] = 0
    solver = make("SDCA").set_model(lm.ModelPoisReg(link="identity").fit(X, y))
    x, dual = solver.set_prox(P.ProxZero()).solve(), solver.dual_solution
    np.testing.assert_allclose(dual, (y / (X @ x[:6] + x[6]))[y > 0], rtol=1e-4)
    assert solver.dual_objective(dual) == pytest.approx(solver.objective(x))
    solver.max_iter, solver.tol = 1, 0
    np.testing.assert_allclose(solver.solve(dual), x, atol=1e-5)


def test_the_history_and_what_is_printed(capsys):
    solver = S.GD(max_iter=4, print_every=2).set_model(lm.ModelLinReg().fit(*TOY_A))
    solver.history.set_minimizer([2, 5])
    solver.history.set_minimum(0)
    x = solver.set_prox(P.ProxZero()).solve()
    lines = capsys.readouterr().out.splitlines()
    assert [len(lines), lines[1].replace(" ", "")] == [5, "n_iter|obj|step|rel_obj"]
    assert lines[3].startswith(f"        4 |  {solver.objective(x):.2e} |")
    last = solver.history.last_values
    assert (last["dist_obj"], last["dist_coeffs"]) == (last["obj"], np.linalg.norm(x - [2, 5]))
    solver.print_history()
    assert len(capsys.readouterr().out.splitlines()) == 5


def test_multi_solve():
    solvers = [solved("SVRG", seed=seed) for seed in (1, 2)]
    found = solvers[0].multi_solve([np.ones(7)] * 2, solvers, 3000)
    np.testing.assert_allclose(found[0], found[1], atol=1e-4)


def test_failures_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        solved("AGD", max_iter=2)
    model = lm.ModelLinReg().fit(*TOY_A)
    for solver, message in [
        (S.SAGA(1e3, verbose=False), "step"),
        (S.SVRG(), "needs a step"),
        (S.GD(linesearch=False), "needs a step"),
    ]:
        with pytest.raises(ValueError, match=message):
            solver.set_model(model).set_prox(P.ProxZero()).solve()
    with pytest.raises(ValueError, match="x0"):
        make("SCPG").set_model(lm.ModelPoisReg(link="identity").fit([[1]], [1])).set_prox(
            P.ProxZero()
        ).solve()
