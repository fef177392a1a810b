"""One online model, shared by threads and forks. Each sees it between two whole batches."""

import copy
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import rustglm as rg
from sklearn.base import clone
from support import run_script, sample

X, Y = sample("logistic", 20_000, 20)
BATCHES = 25


@pytest.fixture(scope="module")
def stages():
    """The model after each number of batches."""
    model = rg.OnlineGLMClassifier()
    return [copy.deepcopy(model.partial_fit(X, Y)) for _ in range(BATCHES)]


def summary(model):
    return model.n_samples_seen_, model.coef_.tolist()


def saved(model, path):
    model.save(path)
    return rg.load(path)


def scored_by_a_search(model):
    search = rg.OnlineSearchCV(model, {}, scoring="neg_log_loss")
    search.best_estimator_ = model
    return search.score(X[:50], Y[:50])


READS = {
    "one row": lambda model, _: model.decision_function(X[:1]).tolist(),
    "rows": lambda model, _: model.predict_proba(X[:9]).tolist(),
    "coef_": lambda model, _: model.coef_.tolist(),
    "w": lambda model, _: model.w.tolist(),
    "intercept_": lambda model, _: model.intercept_.tolist(),
    "progressive_loss_": lambda model, _: model.progressive_loss_,
    "save": lambda model, path: summary(saved(model, path)),
    "pickle": lambda model, _: summary(pickle.loads(pickle.dumps(model))),
    "copy": lambda model, _: summary(copy.copy(model)),
    "deepcopy": lambda model, _: summary(copy.deepcopy(model)),
    "search": lambda model, _: scored_by_a_search(model),
}


@pytest.mark.parametrize("name", READS)
def test_a_reader_sees_whole_batches(name, stages, tmp_path):
    read, path, model = READS[name], tmp_path / "model", rg.OnlineGLMClassifier().partial_fit(X, Y)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(lambda: [model.partial_fit(X, Y) for _ in range(BATCHES - 1)])
        seen = [read(model, path)]
        while not training.done():
            seen.append(read(model, path))
        training.result()
    allowed = [read(stage, path) for stage in stages]
    assert all(value in allowed for value in seen)
    assert summary(model) == summary(stages[-1])


def test_no_batch_is_lost_among_writers_even_the_first(stages):
    model, start = clone(stages[0]), threading.Barrier(5)

    def train(_):
        start.wait()
        for _ in range(BATCHES // 5):
            model.partial_fit(X, Y)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(train, range(5)))
    assert summary(model) == summary(stages[-1])


def test_a_copy_learns_on_its_own(stages):
    original = copy.deepcopy(stages[0])
    assert summary(copy.copy(original).partial_fit(X, Y)) == summary(stages[1])
    assert summary(original) == summary(stages[0])


PRELUDE = """
    import os, signal, threading, time
    import numpy as np
    import rustglm as rg

    X = np.random.default_rng(0).standard_normal((100_000, 20))
    y = X[:, 0]
    model = rg.OnlineGLMRegressor().partial_fit(X, y)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@posix
def test_a_child_forked_during_a_batch_has_a_whole_model():
    source = """
    stop = threading.Event()
    def train():
        while not stop.is_set():
            model.partial_fit(X, y)
    threading.Thread(target=train).start()
    for _ in range(3):
        time.sleep(0.01)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            batches = model.partial_fit(X, y).n_samples_seen_ // len(y)
            alone = rg.OnlineGLMRegressor().fit_stream([(X, y)] * batches)
            os._exit(0 if model.progressive_loss_ == alone.progressive_loss_ else 1)
        print(os.waitpid(child, 0)[1])
    stop.set()
    """
    assert run_script(PRELUDE + source).split() == ["0"] * 3


@posix
def test_ctrl_c_ends_a_wait_and_frees_the_model():
    source = """
    entered, release = threading.Event(), threading.Event()
    class SlowWeights:
        def __array__(self, dtype=None, copy=None):
            entered.set(), release.wait()
            return np.ones(len(y))
    def interrupted(call):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            while True:
                call()
        except KeyboardInterrupt:
            print("stopped")

    trainer = threading.Thread(target=model.partial_fit, args=(X, y, None, SlowWeights()))
    trainer.start(), entered.wait()
    interrupted(lambda: model.predict(X))
    release.set(), trainer.join()
    print(model.n_samples_seen_)

    interrupted(lambda: model.partial_fit(X, y))
    reader = threading.Thread(target=lambda: print(round(model.coef_[0])), daemon=True)
    reader.start(), reader.join(30)
    """
    assert run_script(PRELUDE + source).split() == ["stopped", "200000", "stopped", "1"]
