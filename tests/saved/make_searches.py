"""Writes searches with their later options to a folder: `python make_searches.py FOLDER`.

The first build with these options wrote `searches`. Never write it again: it stands for what users
have on disk. test_choosing.py reads it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import rustglm as rg

# Integer arithmetic gives the same rows on every machine.
X = np.arange(1, 161).reshape(40, 4) ** 3 % 101 / 50
Y = X[:, :2] * [3, 0.2] + (np.arange(40) ** 2 % 7 / 4)[:, np.newaxis]


def behaviour(model):
    found = [model.at(alpha).predict(X[:2]) for alpha in ("best", "1se", 0.1)]
    found += [model.oof_predictions_[:2], model.alpha_, model.path_.deviance_explained]
    return np.concatenate([np.ravel(each) for each in found]).tolist()


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    options = dict(alphas=[1, 0.1, 0.01], keep_folds=True)
    made = {
        "relaxed": rg.GLMRegressorCV(relax=True, **options).fit(X, Y[:, 0]),
        "targets": rg.GLMRegressorCV(cv="loo", alpha_per_target=True, **options).fit(X, Y),
    }
    for name, model in made.items():
        model.save(folder / f"{name}.rustglm")
    expected = {name: behaviour(model) for name, model in made.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
