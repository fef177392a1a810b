"""The online learners and the svmlight reader beside their peers, each at its own settings."""

import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import rustglm as rg
from cases import data_file, gaussian, svmlight, zipf
from racers import THREADS
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from vowpalwabbit import Workspace


def row(name, ours, peer, theirs, calls=1):
    a, b = (1e3 * min(timeit.repeat(f, number=calls, repeat=3)) / calls for f in (ours, theirs))
    print(f"| {name} | {a:,.4g} | {peer} | {b:,.4g} | {b / a:.1f} |", flush=True)


def sgd(**options):
    return SGDClassifier(max_iter=1, tol=None, shuffle=False, fit_intercept=False, **options)


def write_for_vw(X, y, path):
    dump_svmlight_file(X, 2 * y - 1, str(path))
    path.write_text(
        "".join(line.replace(" ", " | ", 1) for line in path.read_text().splitlines(True))
    )


def vw(*arguments):
    # A named data file is read and learnt during construction.
    Workspace(arg_list=[*map(str, arguments), "--loss_function", "logistic", "--quiet"]).finish()


def passes(name, X, y):
    for title, ours, theirs in [
        ("hinge", rg.OnlineSVMClassifier(0.01), sgd()),
        (
            "logistic, L1 ball",
            rg.OnlineLogisticRegressionClassifier(0.5),
            sgd(loss="log_loss", penalty="l1"),
        ),
        ("logistic, automatic step", rg.OnlineGLMClassifier(shuffle=False), sgd(loss="log_loss")),
    ]:
        row(
            f"one pass, {name}, {title}",
            lambda m=ours: m.fit(X, y),
            "SGDClassifier",
            lambda m=theirs: m.fit(X, y),
        )


def by_sorting(w, radius):
    sizes = np.sort(np.abs(w))[::-1]
    threshold = np.max((np.cumsum(sizes) - radius) / np.arange(1, len(w) + 1))
    return np.sign(w) * np.maximum(np.abs(w) - max(threshold, 0), 0)


def speeds(folder):
    print("\n| online | rustglm, ms | peer | ms | ratio |\n|---|--:|---|--:|--:|")
    X, y = gaussian(200_000, 100, "logistic")
    passes("200,000 x 100", X, y)
    passes("100,000 x 200,000 sparse", *zipf(100_000, 200_000, "logistic"))

    ours, theirs, one = rg.OnlineSVMClassifier().fit(X, y), sgd().fit(X, y), (X[:1], y[:1])
    row(
        "partial_fit, one row",
        lambda: ours.partial_fit(*one),
        "SGDClassifier",
        lambda: theirs.partial_fit(*one),
        500,
    )
    row(
        "predict, one row",
        lambda: ours.predict(one[0]),
        "SGDClassifier",
        lambda: theirs.predict(one[0]),
        500,
    )

    w = X.ravel()[: 10**6]
    row(
        "L1 projection, 10^6 entries",
        lambda: rg.prox.ProxL1Ball(100).call(w),
        "NumPy, sorting",
        lambda: by_sorting(w, 100),
    )

    X, y = zipf(200_000, 200_000, "logistic")
    X.data = X.data.round(6)
    dump_svmlight_file(X, 2 * y - 1, str(folder / "rows"))
    write_for_vw(X, y, folder / "rows.vw")
    size = f"{(folder / 'rows').stat().st_size / 1e6:.0f} MB"
    row(
        f"read_svmlight, {size}",
        lambda: rg.io.read_svmlight(folder / "rows"),
        "scikit-learn",
        lambda: load_svmlight_file(folder / "rows"),
    )
    learner = rg.OnlineGLMClassifier()
    row(
        f"one pass from a file, {size}",
        lambda: learner.fit_stream(rg.io.stream_svmlight(folder / "rows")),
        "Vowpal Wabbit",
        lambda: vw("-d", folder / "rows.vw"),
    )

    data, values = svmlight("adult", dense=True), np.linspace(0.001, 0.1, 100)
    ours = rg.OnlineSearchCV(rg.OnlineSVMClassifier(), {"lbd": values}, cv=3)
    theirs = GridSearchCV(sgd(), {"alpha": values}, cv=3, n_jobs=THREADS)
    row(
        "100 values x 3 folds, adult dense",
        lambda: ours.fit(*data),
        "GridSearchCV",
        lambda: theirs.fit(*data),
    )


def losses(folder):
    print("\n| test log loss after one pass | rustglm | Vowpal Wabbit |\n|---|--:|--:|")
    for name in "adult", "ijcnn1", "reuters":
        X, y = rg.io.read_svmlight(data_file(f"binary/{name}/{name}.trn.bz2"))
        test = rg.io.read_svmlight(
            data_file(f"binary/{name}/{name}.tst.bz2"), n_features=X.shape[1]
        )
        scales = 10 ** np.random.default_rng(0).uniform(-3, 3, X.shape[1])
        for note, factors in ("", np.ones_like(scales)), (", columns scaled", scales):
            scaled, scaled_test = X @ sparse.diags(factors), test[0] @ sparse.diags(factors)
            ours = rg.OnlineGLMClassifier(shuffle=False).fit(scaled, y).predict_proba(scaled_test)
            write_for_vw(scaled, y > 0, folder / "train")
            write_for_vw(scaled_test, test[1] > 0, folder / "test")
            vw("-d", folder / "train", "-f", folder / "model")
            vw("-d", folder / "test", "-i", folder / "model", "-t", "-p", folder / "scores")
            theirs = expit(np.loadtxt(folder / "scores"))
            ours, theirs = log_loss(test[1], ours), log_loss(test[1], theirs)
            print(f"| {name}{note} | {ours:.4f} | {theirs:.4f} |")


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        speeds(Path(folder))
        losses(Path(folder))
