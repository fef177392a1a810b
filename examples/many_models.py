"""Handwritten digits by several kinds of model: multinomial, hinge, online, and on Dask."""

import dask.array as da
import rustglm as rg
from rustglm.linear_model import LogisticRegression
from rustglm.preprocessing import FeaturesBinarizer
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
models = {
    "multinomial, whole pixels kept or dropped": rg.GLMClassifierCV(
        penalty="group", alphas=20, alpha_min_ratio=1e-3, cv=3
    ),
    "hinge, each digit against the rest": rg.GLMClassifier("hinge", alpha=0.1),
    "online": rg.OnlineGLMClassifier(n_epochs=10),
}
for name, model in models.items():
    print(f"{model.fit(X, y).score(X_test, y_test):.3f}  {name}")

on_dask = rg.GLMClassifier(alpha=0.1).fit(da.from_array(X, (500, 64)), da.from_array(y, 500))
print(f"{on_dask.score(X_test, y_test):.3f}  multinomial, on three partitions")

binned = make_pipeline(FeaturesBinarizer(n_cuts=4), LogisticRegression()).fit(X, y % 2)
print(f"{binned.score(X_test, y_test % 2):.3f}  odd or even, on binned pixels")
