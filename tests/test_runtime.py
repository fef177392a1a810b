"""Threads, forks, interrupts, progress and memory."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rustglm as rg
from scipy import sparse
from support import LOSSES, cv_estimator, estimator, run_script, sample

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, threading, time
import numpy as np
from scipy import sparse
import rustglm as rg

rng = np.random.default_rng(0)
def data(n, d, dtype=np.float64):
    X = rng.standard_normal((n, d), dtype)
    z = np.einsum("ij,j", X[:, :30], rng.standard_normal(min(d, 30), dtype)) / 5
    return X, z + rng.standard_normal(n)

def status(key):
    return int(next(line for line in open("/proc/self/status") if key in line).split()[1])

def workers():
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    return sum(name.startswith("rustglm") for name in names)
"""


def run(source, **environment):
    return run_script(PRELUDE + "if True:" + source, **environment)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(
    ("shape", "density"),
    [((20_000, 40), 1), ((150, 3000), 1), ((3000, 1500), 0.03), ((900, 300), 1)],
)
def test_every_thread_count_gives_the_same_bits(loss, penalty, shape, density):
    X, y = sample(loss, *shape, density=density)
    X = X if density == 1 else sparse.csr_array(X)

    def results(n_jobs):
        options = dict(penalty=penalty, standardize=True, n_jobs=n_jobs)
        single = estimator(loss, alpha=0.02, **options).fit(X, y)
        search = cv_estimator(loss, alphas=np.geomspace(0.1, 0.02, 12), cv=2, **options).fit(X, y)
        arrays = single.coef_, search.path_.coefs, search.cv_results_["mean_test_score"]
        return [array.tobytes() for array in (*arrays, single.predict(X))]

    assert results(1) == results(2) == results(4)


def test_python_threads_fit_at_once():
    X, y = sample("logistic", 20_000, 40)
    with ThreadPoolExecutor(4) as pool:
        paths = pool.map(lambda _: rg.glm_path(X, y, loss="logistic").coefs.tobytes(), range(4))
        assert len(set(paths)) == 1


def test_the_gil_is_released():
    X, y = sample("logistic", 2000, 1500)
    fit = threading.Thread(target=rg.glm_path, args=(X, y), kwargs=dict(loss="logistic", n_jobs=1))
    fit.start()
    ticks = [time.perf_counter()]
    while fit.is_alive():
        time.sleep(0.001)
        ticks.append(time.perf_counter())
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 2


@linux
@pytest.mark.parametrize(("n_jobs", "limit", "expected"), [(1, "", 0), (None, "1", 0), (3, "1", 3)])
def test_thread_limits(n_jobs, limit, expected):
    source = f"""
        rg.GLMRegressorCV(n_jobs={n_jobs}).fit(*data(5000, 50))
        print(workers())
    """
    assert int(run(source, OMP_NUM_THREADS=limit)) == expected


@linux
def test_joblib_workers_neither_hang_nor_oversubscribe():
    source = """
        from joblib import Parallel, cpu_count, delayed
        def search(X, y):
            return rg.GLMRegressorCV().fit(X, y).alpha_, workers()
        X, y = data(20_000, 50)
        here = search(X, y)[0]
        jobs = max(2, cpu_count())
        assert Parallel(jobs)(delayed(search)(X, y) for _ in range(4)) == [(here, 0)] * 4
    """
    run(source)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_in_parallel():
    source = """
        X, y = data(20_000, 50)
        fit = lambda: rg.GLMClassifierCV(alphas=10, n_jobs=2).fit(X, y > 0).coef_
        expected = fit()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if np.array_equal(fit(), expected) else 1)
        assert os.waitpid(child, 0)[1] == 0
    """
    run(source)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "call",
    [
        "rg.glm_path(X, y > 0, loss='logistic', alphas=5000, n_jobs=n_jobs)",
        "rg.GLMRegressorCV(alphas=5000, cv=50, n_jobs=n_jobs).fit(X, y)",
    ],
    ids=["path", "search"],
)
def test_ctrl_c_stops_the_work_and_the_next_fit_works(call, n_jobs):
    source = f"""
        X, y, n_jobs = *data(3000, 2000), {n_jobs}
        import sklearn.model_selection
        threading.Timer(0.7, signal.raise_signal, [signal.SIGINT]).start()
        start = time.perf_counter()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.perf_counter() - start - 0.7)
        assert rg.GLMRegressor(penalty="l1", alpha=0.1, n_jobs=n_jobs).fit(X, y).converged_
    """
    assert float(run(source)) < 1


def test_one_progress_bar_runs_to_the_end(capsys):
    X, y = sample("squared")
    rg.GLMRegressorCV(alphas=7, cv=3).fit(X, y)
    assert capsys.readouterr().err == ""
    for call, total in [
        (lambda: rg.GLMRegressorCV(alphas=7, cv=3, verbose=True).fit(X, y), 28),
        (lambda: rg.glm_path(X, y, loss="squared", verbose=True), 100),
        (lambda: rg.GLMRegressor(verbose=True).fit(X, y), 1),
        (lambda: rg.GLMRegressor(verbose=1).fit(X, y), 1),
    ]:
        call()
        shown = capsys.readouterr().err
        assert shown.count("\n") == 1
        assert f"{total}/{total}" in shown.split("\r")[-1]


@pytest.mark.parametrize("verbose", [False, True, 0, 1, 2])
@pytest.mark.parametrize(
    ("entry", "lazy", "fit"),
    [
        ("fit_path", False, lambda X, y, **given: rg.GLMRegressor(**given).fit(X, y)),
        ("fit_path", False, lambda X, y, **given: rg.glm_path(X, y, loss="squared", **given)),
        ("cross_validate", False, lambda X, y, **given: rg.GLMRegressorCV(**given).fit(X, y)),
        ("fit_remote", True, lambda X, y, **given: rg.GLMRegressor(**given).fit(X, y)),
    ],
)
def test_only_verbose_2_prints_the_cores_log(entry, lazy, fit, verbose, monkeypatch, capsys):
    X, y = sample("squared")
    real = getattr(rg._core, entry)

    def logging(*arguments):
        if (log := arguments[-1].log) is not None:
            log("a choice")
        return real(*arguments)

    monkeypatch.setattr(rg._core, entry, logging)
    fit(pytest.importorskip("dask.array").from_array(X) if lazy else X, y, verbose=verbose)
    assert ("a choice\n" in capsys.readouterr().out) == (verbose == 2)


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_narrower_instruction_sets_agree(level):
    source = """
        for store in np.float32, np.asfortranarray, sparse.csr_array:
            X, y = data(503, 37)
            for loss, target in ("squared", y), ("logistic", y > 0), ("poisson", np.exp(y)):
                print(*rg.glm_path(store(X), target, loss=loss, alphas=50, tol=1e-13).coefs[-1])
    """
    widest, narrower = (
        np.array(run(source, RUSTGLM_SIMD=name).split(), float) for name in ("", level)
    )
    np.testing.assert_allclose(narrower, widest, atol=1e-6)


def peak_over_input(setup, call):
    """The rise of resident memory during the call, over the size of X."""
    source = f"""
        # A small run first, so that imports and the library's own pages are not counted.
        X, y = data(400, 300)
        {call}
        {setup}
        size = X.data.nbytes + 8 * sum(X.shape) if sparse.issparse(X) else X.nbytes
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        result = {call}
        output = result.coefs.nbytes if hasattr(result, "coefs") else 0
        print((1024 * (status("VmHWM") - before) - output) / size)
    """
    return float(run(source, OMP_NUM_THREADS="2"))


@linux
@pytest.mark.parametrize("shape", ["200_000, 100", "500, 20_000"])
@pytest.mark.parametrize(
    "call",
    [
        "rg.GLMClassifier().fit(X, y > 0)",
        "rg.GLMRegressor(penalty='l1', alpha=0.005, standardize=True).fit(X, y)",
        "rg.GLMClassifier(penalty='elasticnet', alpha=0.01, l1_ratio=0.1).fit(X, y > 0)",
        "rg.glm_path(X, y, loss='squared')",
        "rg.glm_path(X, y > 0, loss='logistic')",
        "rg.glm_path(X, y > 0, loss='logistic', penalty='l2')",
    ],
)
def test_a_dense_fit_needs_little_memory_beyond_x(call, shape):
    # float32 is the harder case: X is half the size, and the work space is the same.
    assert peak_over_input(f"X, y = data({shape}, np.float32)", call) <= 0.3


@linux
@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ("100_000, 200", "rg.GLMRegressorCV().fit(X, y)"),
        ("50_000, 100", "rg.GLMRegressorCV('poisson').fit(X, np.exp(y / 2))"),
    ],
)
def test_folds_do_not_copy_x(shape, call):
    assert peak_over_input(f"X, y = data({shape})", call) <= 0.5


@linux
def test_dual_ascent_does_not_widen_x():
    call = "rg.GLMClassifier('hinge', alpha=0.1).fit(X, y > 0)"
    assert peak_over_input("X, y = data(20_000, 1000, np.float32)", call) <= 0.3


@linux
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(
    "setup",
    ["X, y = data(200_000, 2)", "X, y = data(20, 200_000); X = sparse.csr_array(X * (X > 2))"],
)
def test_memory_is_not_quadratic(setup, penalty):
    call = f"rg.GLMClassifier(penalty='{penalty}', standardize=True).fit(X, y > 0)"
    assert peak_over_input(setup, call) <= 25


@linux
@pytest.mark.parametrize("shape", [(30_000, 10), (30, 10_000)])
def test_no_loss_or_penalty_needs_quadratic_memory(shape):
    source = f"""
        from table import MARGINS, PENALTIES, REGRESSIONS, draw, model_for, options_for
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        for loss in MARGINS + REGRESSIONS:
            X, y, _, groups = draw(loss, *{shape})
            # "binarsity" refuses a group of one column.
            groups = np.where(np.bincount(groups)[groups] == 1, groups[0], groups)
            for penalty in PENALTIES:
                model_for(loss, max_iter=5, **options_for(penalty, groups, 0.05)).fit(X, y)
        print(1024 * (status("VmHWM") - before) / X.nbytes)
    """
    assert float(run(source, PYTHONPATH=os.pathsep.join(sys.path))) <= 25


@linux
def test_a_stream_needs_constant_memory(tmp_path):
    line = "1 " + " ".join(f"{j}:0.25" for j in range(0, 900, 30)) + "\n"
    with open(tmp_path / "rows", "w") as file:
        file.writelines([line * 10_000] * 100)
    source = f"""
        before = status("VmRSS")
        model = rg.OnlineSVMClassifier().fit_stream(rg.io.stream_svmlight("{tmp_path}/rows"))
        assert model.n_samples_seen_ == 10**6
        print(status("VmHWM") - before)
    """
    assert 1024 * int(run(source)) < len(line) * 10**6 / 3


def test_verbose_2_prints_the_planners_choices(capsys):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 20)), rng.normal(size=2000)
    for options, choices in [
        (dict(alpha=0.1), ["data: one Gram matrix", "Cholesky, on 20 columns"]),
        (dict(loss="absolute", penalty="l1", alpha=1e-3), ["interior-point", "coordinate descent"]),
    ]:
        rg.GLMRegressor(verbose=2, **options).fit(X, y)
        printed = capsys.readouterr().out
        assert all(choice in printed for choice in choices)
        rg.GLMRegressor(verbose=1, **options).fit(X, y)
        assert not capsys.readouterr().out
