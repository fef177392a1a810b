"""Writes checkpoints of streams of frames to a folder: `python make_streams.py FOLDER`.

The first build with Newton's steps wrote `streams`. Never write it again: it stands for what users
have on disk. test_online_inputs.py resumes them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rustglm as rg

# Integer arithmetic gives the same rows on every machine.
_CODES = np.arange(1, 801) ** 3 % 1009
Y = _CODES % 7 + _CODES % 30 / 10 > 5
#: The levels of each stream. The second has outgrown Newton's steps at its checkpoint.
LEVELS = {"newton": 7, "gradient": 700}


def learn(name, stop=800, checkpoint=None):
    frame = pd.DataFrame({"year": 1990 + _CODES % 30, "kind": (_CODES % LEVELS[name]).astype(str)})
    model = rg.OnlineGLMClassifier(average=True, class_weight={True: 2})
    return model.fit_stream([(frame[:stop], Y[:stop])], checkpoint=checkpoint)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    for name in LEVELS:
        learn(name, 600, folder / name)
