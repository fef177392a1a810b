"""Writes the Cox models of make.py to a folder: `python make_cox.py FOLDER`.

The first build with Cox models wrote `cox`. Never write it again. test_cox_interface.py reads it.
"""

import json
import pickle
import sys
from pathlib import Path

import make
import numpy as np

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    made = {name: each for name, each in make.objects().items() if name.startswith("cox")}
    expected = {name: np.ravel(make.behaviour(each)).tolist() for name, each in made.items()}
    for name, rows in ("cox", make.FRAME), ("cox_cv", make.X):
        expected[f"{name} curves"] = made[name].predict_survival(rows[:4], [1, 3]).tolist()
    for name, each in made.items():
        each.save(folder / f"{name}.rustglm")
    (folder / "objects.pickle").write_bytes(pickle.dumps(made, protocol=4))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
