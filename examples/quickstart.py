"""A cross-validated lasso logistic regression on the breast-cancer data in scikit-learn."""

import numpy as np
import rustglm as rg
from rustglm.plot import plot_cv, plot_path
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

data = load_breast_cancer()
X, X_test, y, y_test = train_test_split(data.data, data.target, random_state=0)

model = rg.GLMClassifierCV(penalty="l1", standardize=True, selection="1se").fit(X, y)
kept = data.feature_names[np.flatnonzero(model.coef_)]
print(f"Tried {len(model.alphas_)} alphas on 5 folds; the best is {model.alpha_best_:.3g}.")
print(f"Chose {model.alpha_:.3g}, the largest within one standard error of it.")
print(f"It keeps {len(kept)} of {X.shape[1]} features: {', '.join(kept)}.")
print(f"The objective is within {model.gap_:.0e} of its minimum.")
print(f"Test accuracy: {model.score(X_test, y_test):.3f}")

plot_cv(model).figure.savefig("quickstart_cv.png")
axes = plot_path(model, feature_names=data.feature_names, scales=X.std(axis=0))
axes.figure.savefig("quickstart_path.png")
print("Saved quickstart_cv.png and quickstart_path.png.")
