"""One online pass over raw columns, beside the cross-validated ridge and Vowpal Wabbit.

A model's gain is how far its test loss is below the null model's. `--part tuning` gives the sets
on which the constants were chosen.
"""

import argparse
import sys
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import rustglm as rg
from cases import data_file
from real_tasks import Task, tasks
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_iris, load_wine
from vowpalwabbit import Workspace

#: A share of a smaller gain than this, beside the null loss, is mostly noise.
LEAST_GAIN = 0.02


def write_for_vw(X, y, path):
    dump_svmlight_file(X, y, str(path))
    lines = path.read_text().splitlines(True)
    path.write_text("".join(line.replace(" ", " | ", 1) for line in lines))


def vw(*arguments, loss="logistic"):
    # A named data file is read and learnt during construction.
    Workspace(arg_list=[*map(str, arguments), "--loss_function", loss, "--quiet"]).finish()


def loss_of(task, scores):
    if task.classifies:
        return np.logaddexp(0, -(2 * task.y_test - 1) * scores).mean()
    return np.mean((scores - task.y_test) ** 2)


def loss_of_model(task, model):
    model.fit(task.X, task.y)
    return loss_of(task, task.X_test @ model.coef_.ravel() + model.intercept_)


def null_loss(task):
    mean = task.y.mean()
    return loss_of(task, np.log(mean / (1 - mean)) if task.classifies else mean)


def ridge_loss(task):
    kind = rg.GLMClassifierCV if task.classifies else rg.GLMRegressorCV
    alphas = np.geomspace(100, 1e-6, 17)
    return loss_of_model(task, kind(penalty="l2", standardize=True, alphas=alphas))


def one_pass_loss(task):
    kind = rg.OnlineGLMClassifier if task.classifies else rg.OnlineGLMRegressor
    return loss_of_model(task, kind(shuffle=False, n_epochs=1))


def vw_losses(task, folder):
    """With its defaults, and with `--coin`."""
    train, test, model, scores = (folder / name for name in ("train", "test", "model", "scores"))
    for X, y, path in (task.X, task.y, train), (task.X_test, task.y_test, test):
        write_for_vw(X, 2 * y - 1 if task.classifies else y, path)
    loss = "logistic" if task.classifies else "squared"
    for options in [], ["--coin"]:
        vw("-d", train, "-f", model, *options, loss=loss)
        vw("-d", test, "-i", model, "-t", "-p", scores, loss=loss)
        yield loss_of(task, np.loadtxt(scores))


def large_sets(part, count, folder):
    print("\n| task | rows | columns | rustglm | Vowpal Wabbit | `--coin` |\n|---|" + "--:|" * 5)
    shares = []
    for task in islice(tasks(part, 2000, 400_000), count):
        null, ridge = null_loss(task), ridge_loss(task)
        if ridge < (1 - LEAST_GAIN) * null:
            losses = np.array([one_pass_loss(task), *vw_losses(task, folder)])
            shares.append((null - losses) / (null - ridge))
            cells = [task.name, *task.X.shape, *(f"{share:.1%}" for share in shares[-1])]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    shares = np.array(shares)
    print(f"\n{len(shares)} of {count} tasks have a gain to share")
    for name, own in zip(["rustglm", "Vowpal Wabbit", "--coin"], shares.T, strict=True):
        lead = own - shares[:, 0]
        print(
            f"{name}: median {np.median(own):.1%}, least {own.min():.1%}, "
            f"{np.sum(own < 0.85)} below 85%, "
            f"ahead of rustglm on {np.sum(lead > 0)}, by {lead.max():.1%} at most"
        )


def small_sets(part, count):
    found = []
    for task in islice((t for t in tasks(part, 20, 1999) if not t.classifies), count):
        model, null = rg.OnlineGLMRegressor(), null_loss(task)
        ratios = loss_of_model(task, model) / null, ridge_loss(task) / null
        found.append((*ratios, model.score(task.X, task.y), task.name))
    print(f"\n{len(found)} small regressions; least training R2 {min(f[2] for f in found):.3f}")
    print("test loss over the mean's, where rustglm's or the ridge's is above 1.1:")
    for ours, ridge, _, name in sorted(found):
        if max(ours, ridge) > 1.1:
            print(f"{name}: rustglm {ours:.2f}, ridge {ridge:.2f}")
    for load in load_iris, load_wine:
        X, y = load(return_X_y=True)
        print(f"{load.__name__}: accuracy {rg.OnlineGLMClassifier().fit(X, y).score(X, y):.3f}")


def svmlight_sets(folder):
    print("\n| test log loss | rustglm | Vowpal Wabbit | `--coin` |\n|---|--:|--:|--:|")
    for name in "adult", "ijcnn1", "reuters":
        X, y = rg.io.read_svmlight(data_file(f"binary/{name}/{name}.trn.bz2"))
        path = data_file(f"binary/{name}/{name}.tst.bz2")
        X_test, y_test = rg.io.read_svmlight(path, n_features=X.shape[1])
        task = Task(name, True, sparse.csr_array(X), 1.0 * (y > 0), X_test, 1.0 * (y_test > 0))
        losses = one_pass_loss(task), *vw_losses(task, folder)
        print(f"| {name} |", " | ".join(f"{loss:.4f}" for loss in losses), "|")


def main(options=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--tasks", type=int, default=50, help="large ones; thrice as many small")
    arguments = parser.parse_args(options)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        large_sets(arguments.part, arguments.tasks, Path(folder))
        small_sets(arguments.part, 3 * arguments.tasks)
        svmlight_sets(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
