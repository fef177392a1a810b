"""A logistic model's loss and gradient on simulated data, at the true coefficients and at ones."""

import numpy as np
from matplotlib import pyplot
from rustglm.linear_model import ModelLogReg, SimuLogReg
from rustglm.plot import stems
from rustglm.simulation import weights_sparse_gauss

weights, intercept = weights_sparse_gauss(n_weights=50, nnz=10, seed=1), -1.0
X, y = SimuLogReg(weights, intercept, n_samples=2000, seed=1, verbose=False).simulate()
model = ModelLogReg(fit_intercept=True).fit(X, y)
print(model)

truth, ones = np.append(weights, intercept), np.ones(model.n_coeffs)
print(f"The loss is {model.loss(truth):.3f} at the truth, and {model.loss(ones):.3f} at ones.")
stems([model.grad(truth), model.grad(ones)], ["gradient at the truth", "gradient at ones"])
pyplot.savefig("model_gradient.png")
