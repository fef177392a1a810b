"""The ROC curve of tick's logistic learner on adult, which is downloaded unless it is cached."""

from matplotlib import pyplot
from rustglm.dataset import fetch_tick_dataset
from rustglm.linear_model import LogisticRegression
from sklearn.metrics import auc, roc_curve

X, y = fetch_tick_dataset("binary/adult/adult.trn.bz2")
X_test, y_test = fetch_tick_dataset("binary/adult/adult.tst.bz2", n_features=X.shape[1])

learner = LogisticRegression().fit(X, y)
false_positives, true_positives, _ = roc_curve(y_test, learner.predict_proba(X_test)[:, 1])
area = auc(false_positives, true_positives)

figure, ax = pyplot.subplots(figsize=(5, 5), layout="constrained")
ax.plot(false_positives, true_positives)
ax.set(xlabel="false positive rate", ylabel="true positive rate", title=f"adult: area {area:.2f}")
figure.savefig("roc_adult.png")
print(f"The area is {area:.3f}. Wrote roc_adult.png.")
