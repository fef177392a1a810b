"""Files and pickles of earlier releases, and the declarations that keep today's readable."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from inspect import Parameter, signature
from pathlib import Path

import joblib
import numpy as np
import pytest
import rustglm as rg
from rustglm._online import estimators
from rustglm._online.state import Settings
from rustglm._storage import Schema, schema
from saved import make
from saved.make import REAL, SIGNS, SPARSE, X
from sklearn import config_context
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SAVED = Path(make.__file__).parent
VERSIONS = ["version1", "version2"]
ESTIMATORS = make.estimators()
ONLINE = [name for name in ESTIMATORS if name.startswith("online")]
MODULES = [rg, rg.io, rg.losses, rg.penalties, rg.prox, rg.solver]
MODULES += [rg.linear_model, rg.robust, rg.preprocessing]


@pytest.fixture(autouse=True)
def _beside_the_rows(monkeypatch):
    monkeypatch.chdir(SAVED)


def read(path):
    return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


@pytest.fixture(params=[(v, kind) for v in VERSIONS for kind in ("rustglm", "pickle", "joblib")])
def stored(request):
    """Objects by name, and what each computed when it was stored."""
    folder, kind = SAVED / request.param[0], request.param[1]
    if kind == "rustglm":
        found = {path.stem: rg.load(path) for path in folder.glob("*.rustglm")}
    else:
        found = read(folder / f"objects.{kind}") | read(folder / f"wrapped.{kind}")
    return found, json.loads((folder / "expected.json").read_text())


def test_stored_objects_compute_the_same(stored):
    found, expected = stored
    assert found.keys() >= {*ESTIMATORS, "path"}
    for name, each in found.items():
        got = np.ravel(make.behaviour(each))
        np.testing.assert_allclose(got, expected[name], rtol=1e-6, err_msg=name)
        if hasattr(each, "predict"):
            np.testing.assert_allclose(got, expected[name], rtol=1e-12, atol=1e-14, err_msg=name)


def test_stored_objects_equal_new_ones_in_kind_and_attributes(stored):
    new = make.objects()
    for name in stored[0].keys() & new.keys():
        old = stored[0][name]
        assert type(old) is type(new[name])
        assert old._attributes().keys() == new[name]._attributes().keys(), name
        if isinstance(old, rg.losses.Loss | rg.penalties.BlockPenalty):
            assert old == new[name]


def test_stored_estimators_clone_and_start_warm(stored):
    for name, (new, rows, y) in make.estimators().items():
        old = stored[0][name]
        if name in ONLINE:
            # One epoch was the default, and a stored model keeps its options.
            new.set_params(n_epochs=1)
        assert repr(clone(old)) == repr(new)
        expected = make.behaviour(new.fit(rows, y))
        np.testing.assert_array_equal(make.behaviour(clone(old).fit(rows, y)), expected)
        if hasattr(old, "warm_start"):
            old.set_params(warm_start=True).fit(rows, y)
            assert old.converged_
            assert old.n_iter_ <= new.n_iter_
            np.testing.assert_allclose(make.behaviour(old), expected, atol=0.02)


def assert_goes_on_alike(old, new, learn):
    """Bits are the same on one kind of processor. A fixture from another differs by rounding."""
    pairs = list(zip(old._state.learners.state(), new._state.learners.state(), strict=True))
    for saved, fresh in pairs:
        for key in fresh:
            np.testing.assert_allclose(saved[key], fresh[key], rtol=1e-9, atol=1e-13, err_msg=key)
    same = all(np.array_equal(saved[key], fresh[key]) for saved, fresh in pairs for key in fresh)
    old, new = learn(old), learn(new)
    assert old.n_samples_seen_ == new.n_samples_seen_
    for key in "coef_", "intercept_", "progressive_loss_":
        np.testing.assert_allclose(getattr(old, key), getattr(new, key), rtol=0 if same else 1e-9)


def test_stored_online_learners_go_on_as_if_never_stopped(stored, monkeypatch):
    # A stored learner keeps the automatic step that it began with.
    monkeypatch.setattr(estimators, "Settings", lambda *own, invariant: Settings(*own))
    for name in ONLINE:
        new, rows, y = ESTIMATORS[name]
        old, new = stored[0][name], clone(new).set_params(n_epochs=1).fit(rows, y)
        assert_goes_on_alike(old, new, lambda model, rows=rows, y=y: model.partial_fit(rows, y))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_checkpoint_resumes(version, tmp_path):
    path = shutil.copy(SAVED / version / "checkpoint", tmp_path)
    resumed = rg.OnlineLogisticRegressionClassifier().fit_stream(make.stream(), checkpoint=path)
    np.testing.assert_allclose(resumed.w, clone(resumed).fit(SPARSE, SIGNS).w, rtol=1e-9)


@pytest.mark.parametrize("name", ["objects.pickle", "wrapped.joblib", "robust.rustglm"])
def test_loading_needs_no_earlier_import(name):
    module = "rustglm" if name.endswith("rustglm") else "joblib"
    code = f"import {module}; {module}.load('version1/{name}')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_class_is_covered_and_declares_its_attributes():
    made = make.objects()
    public = {kind for module in MODULES for kind in make.exported(module)}
    assert public == {type(each) for each in made.values()}
    binarizer = made["FeaturesBinarizer"]
    for each in *made.values(), *binarizer._blocks.values(), made["online_svm"]._state:
        make.behaviour(each)
        declared = each._declaration()
        assert each._attributes().keys() <= {*declared.parameters, *declared.fields}, type(each)


def test_pickles_name_only_public_modules():
    for module in MODULES:
        assert {kind.__module__ for kind in make.exported(module)} == {module.__name__}
    named = set(re.findall(rb"rustglm[.\w]*\._[.\w]+", pickle.dumps(make.objects(), protocol=2)))
    assert named == {b"rustglm._storage.classes"}


def test_an_undeclared_attribute_is_loud(tmp_path):
    model = rg.GLMRegressor().fit(X, REAL)
    model.remark_ = 1.0
    with pytest.warns(UserWarning, match="does not declare.*remark_"):
        model.save(tmp_path / "model")
    assert rg.load(tmp_path / "model").remark_ == 1


@pytest.fixture
def next_release(monkeypatch):
    """Gives a class one more option, `newer=7`, and one more fitted field, `newer_`."""

    def extend(kind):
        old, parameters = kind.__init__, kind._declaration().parameters

        def __init__(self, newer=7, **options):
            old(self, **options)
            self.newer = newer

        __init__.__signature__ = (own := signature(__init__)).replace(
            parameters=[
                own.parameters["self"],
                *parameters.values(),
                own.parameters["newer"].replace(kind=Parameter.KEYWORD_ONLY),
            ]
        )
        monkeypatch.setattr(kind, "__init__", __init__)
        monkeypatch.setattr(kind, "_schema", Schema(added={"newer_": "unknown"}), raising=False)
        monkeypatch.setattr(schema, "_DECLARATIONS", {})

    return extend


@pytest.mark.parametrize("version", VERSIONS)
def test_later_options_and_fields_take_their_defaults(version, next_release, monkeypatch):
    kind, folder = rg.OnlineSVMClassifier, SAVED / version
    unfitted = pickle.dumps(kind())
    next_release(rg.GLMRegressor), next_release(kind)
    monkeypatch.setattr(kind, "_learning_parameters", (*kind._learning_parameters, "newer"))
    for name in "regressor", "online_svm":
        for old in rg.load(folder / f"{name}.rustglm"), read(folder / "objects.pickle")[name]:
            assert (clone(old).newer, old.newer_) == (7, "unknown")
    old.partial_fit(X, SIGNS)
    assert not hasattr(pickle.loads(unfitted), "newer_")


@pytest.mark.parametrize(
    ("old", "new"), [('"tol"', '"newer"'), ('"gap_"', '"newer_"'), ('"version":1', '"version":9')]
)
def test_a_class_from_a_newer_release_is_refused(old, new, tmp_path):
    with (
        zipfile.ZipFile(SAVED / "version2" / "regressor.rustglm") as source,
        zipfile.ZipFile(tmp_path / "model", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match="upgrade rustglm"):
        rg.load(tmp_path / "model")


class Ridge(rg.GLMRegressor):
    _version = "mine"

    def __init__(self, strength):
        super().__init__(alpha=strength / 2)
        self.strength, self.calls = strength, []


class Groups(rg.prox.ProxGroupL1):
    pass


class Plain(rg.OnlineGLMRegressor):
    def __getstate__(self):
        return dict(vars(self))


class Halves:
    def split(self, X, y=None, groups=None):
        yield np.arange(20), np.arange(20, 40)

    def get_n_splits(self, *_, **__):
        return 1


def negative_error(model, X, y):
    return -np.abs(model.predict(X) - y).mean()


def test_a_pickle_keeps_subclasses_callables_and_routing():
    model = Ridge(0.5).fit(X, REAL)
    model.calls.append("fit")
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded.alpha, loaded.calls) == (Ridge, 0.25, ["fit"])
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert not pickle.loads(pickle.dumps(Groups(1, [0], [2]))).blocks_start.flags.writeable
    assert (
        pickle.loads(pickle.dumps(Plain().fit(X, REAL))).partial_fit(X, REAL).n_samples_seen_ == 80
    )

    with config_context(enable_metadata_routing=True):
        search = rg.GLMRegressorCV(alphas=[0.1, 0.01], cv=Halves(), scoring=negative_error)
        loaded = pickle.loads(pickle.dumps(search.set_fit_request(sample_weight="w")))
        assert loaded.get_metadata_routing().fit.requests["sample_weight"] == "w"
    assert (loaded.scoring, type(loaded.cv)) == (negative_error, Halves)
    assert loaded.fit(X, REAL).alpha_ == search.fit(X, REAL).alpha_
