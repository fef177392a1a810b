"""The online learners and the svmlight reader beside their peers, each at its own settings.

`python online.py [passes] [calls] [files] [searches] [memory]` runs some of the parts.
"""

import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import rustglm as rg
from cases import gaussian, svmlight, zipf
from online_accuracy import vw, write_for_vw
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV


def report(name, ours, peer, theirs):
    times = f"{1e3 * ours:,.4g} | {peer} | {1e3 * theirs:,.4g}"
    print(f"| {name} | {times} | {theirs / ours:.1f} |", flush=True)


def row(name, ours, peer, theirs, calls=1, repeats=5):
    """The two take turns, so that a slow spell of the machine falls on both."""
    times = [[timeit.timeit(f, number=calls) for f in (ours, theirs)] for _ in range(repeats)]
    a, b = np.min(times, axis=0) / calls
    report(name, a, peer, b)


def sgd(**options):
    return SGDClassifier(max_iter=1, tol=None, shuffle=False, fit_intercept=False, **options)


def passes_over(name, X, y):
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


def passes(_):
    passes_over("200,000 x 100", *gaussian(200_000, 100, "logistic"))
    passes_over("adult, sparse", *svmlight("adult"))
    passes_over("100,000 x 200,000 sparse", *zipf(100_000, 200_000, "logistic"))
    passes_over("200,000 x 1,000,000 sparse", *zipf(200_000, 10**6, "logistic", draws=30))


def calls(_):
    X, y = gaussian(10_000, 100, "logistic")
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

    default = rg.OnlineGLMClassifier().fit(X, y)
    row(
        "partial_fit and predict, one row, automatic step",
        lambda: default.partial_fit(*one).predict(one[0]),
        "SGDClassifier",
        lambda: theirs.partial_fit(*one).predict(one[0]),
        500,
    )

    w = X.ravel()
    row(
        "L1 projection, 10^6 entries",
        lambda: rg.prox.ProxL1Ball(100).call(w),
        "NumPy, sorting",
        lambda: by_sorting(w, 100),
    )


def files(folder):
    X, y = zipf(200_000, 200_000, "logistic")
    X.data = X.data.round(6)
    dump_svmlight_file(X, 2 * y - 1, str(folder / "rows"))
    write_for_vw(X, 2 * y - 1, folder / "rows.vw")
    size = f"{(folder / 'rows').stat().st_size / 1e6:.0f} MB"
    row(
        f"read_svmlight, {size}",
        lambda: rg.io.read_svmlight(folder / "rows"),
        "scikit-learn",
        lambda: load_svmlight_file(folder / "rows"),
        repeats=2,
    )
    learner = rg.OnlineGLMClassifier()
    row(
        f"one pass from a file, {size}",
        lambda: learner.fit_stream(rg.io.stream_svmlight(folder / "rows")),
        "Vowpal Wabbit",
        lambda: vw("-d", folder / "rows.vw"),
    )


def searches(_):
    values = np.linspace(0.001, 0.1, 100)
    default, logistic = rg.OnlineGLMClassifier(penalty="l2", alpha=1), sgd(loss="log_loss")
    for name, data in [
        ("adult dense", svmlight("adult", dense=True)),
        ("40,000 x 80", gaussian(40_000, 80, "logistic")),
    ]:
        for title, learner, option, peer in [
            ("SVM preset", rg.OnlineSVMClassifier(), "lbd", sgd()),
            ("logistic preset", rg.OnlineLogisticRegressionClassifier(), "lbd", logistic),
            ("automatic step", default, "alpha", logistic),
        ]:
            ours = rg.OnlineSearchCV(learner, {option: values}, cv=3)
            theirs = GridSearchCV(peer, {"alpha": values}, cv=3, n_jobs=-1)
            a = min(timeit.repeat(partial(ours.fit, *data), number=1, repeat=5))
            # The first search also starts the peer's processes.
            repeats = 2 if title == "SVM preset" else 1
            b = min(timeit.repeat(partial(theirs.fit, *data), number=1, repeat=repeats))
            report(f"100 values x 3 folds, {name}, {title}", a, "GridSearchCV", b)


def memory(folder):
    """The growth of a new process's peak, on Linux. One file is read 100 times."""
    X, y = zipf(36_000, 200_000, "logistic")
    X.data = X.data.round(6)
    dump_svmlight_file(X, y, str(folder / "part"))
    source = """if True:
        import re, sys, rustglm as rg
        def status(key):
            return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
        model, before = rg.OnlineGLMClassifier(), status("VmRSS")
        model.fit_stream(rg.io.stream_svmlight([sys.argv[1]] * 100))
        print((status("VmHWM") - before) * 1024)
    """
    grown = int(subprocess.check_output([sys.executable, "-c", source, folder / "part"]))
    size = 100 * (folder / "part").stat().st_size
    print(f"\nA stream of {size / 1e9:.1f} GB takes {grown / 1e6:.0f} MB beyond the imports.")


def main(names=()):
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (passes, calls, files, searches, memory)}
    print("\n| online | rustglm, ms | peer | ms | ratio |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
