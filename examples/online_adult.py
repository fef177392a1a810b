"""The two classic online learners on the adult census data: searches and learning curves.

python examples/online_adult.py FOLDER

FOLDER holds adult.trn.bz2 and adult.tst.bz2, from binary/adult in X-DataInitiative/tick-datasets.
"""

import sys
from pathlib import Path

import rustglm as rg
from matplotlib import pyplot
from rustglm.plot import plot_learning_curve
from scipy.stats import uniform

if len(sys.argv) != 2:
    sys.exit(__doc__)
X, y = rg.io.read_svmlight(Path(sys.argv[1]) / "adult.trn.bz2", n_features=123)
X_test, y_test = rg.io.read_svmlight(Path(sys.argv[1]) / "adult.tst.bz2", n_features=123)

# The L1 ball has radius 1 / lbd^2, so it starts to bind only at about 0.2.
grid = {"lbd": [0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.5, 1]}
figure, axes = pyplot.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")

for learner in rg.OnlineSVMClassifier(), rg.OnlineLogisticRegressionClassifier():
    name = type(learner).__name__
    by_grid = rg.OnlineSearchCV(learner, grid, cv=3).fit(X, y)
    space = {"lbd": uniform(0.001, 0.1)}
    by_draws = rg.OnlineSearchCV(learner, space, cv=3, n_iter=100, random_state=0).fit(X, y)

    print(name)
    for lbd, score in zip(grid["lbd"], by_grid.cv_results_["mean_test_score"], strict=True):
        print(f"  lbd {lbd:<6} cross-validated accuracy {score:.4f}")
    for kind, search in ("grid", by_grid), ("random", by_draws):
        lbd, accuracy = search.best_params_["lbd"], search.score(X_test, y_test)
        print(f"  The {kind} search chose lbd {lbd:.4g}: test accuracy {accuracy:.4f}")

    curve = rg.online_learning_curve(by_grid.best_estimator_, X, y, X_test, y_test)
    for ax, xscale in zip(axes, ["linear", "log"], strict=True):
        plot_learning_curve(curve, ax, xscale=xscale, label=name)

figure.savefig("online_adult.png")
print("Saved online_adult.png.")
