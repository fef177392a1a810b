"""Six solvers on one elastic-net logistic regression."""

from rustglm.linear_model import ModelLogReg, SimuLogReg
from rustglm.plot import plot_history
from rustglm.prox import ProxElasticNet
from rustglm.simulation import weights_sparse_gauss
from rustglm.solver import AGD, GD, SAGA, SGD, SVRG, AdaGrad

weights = weights_sparse_gauss(n_weights=50, nnz=10, seed=1)
X, y = SimuLogReg(weights, 0.2, n_samples=5000, seed=1, verbose=False).simulate()
model, prox = ModelLogReg().fit(X, y), ProxElasticNet(1e-3, 0.5, range=(0, 50))

step, settings = 1 / model.get_lip_max(), dict(tol=0, max_iter=40, verbose=False)
solvers = [GD(**settings), AGD(**settings)]
# SGD's step falls as 1 / k, so it must start near 1 / strength to get anywhere.
for kind, own in (SGD, 1000), (AdaGrad, 0.1), (SVRG, step), (SAGA, step / 3):
    solvers.append(kind(own, seed=1, **settings))
for solver in solvers:
    solver.set_model(model).set_prox(prox).solve()

figure = plot_history(solvers, x="time", log_scale=True, dist_min=True, show=False)
figure.savefig("solver_race.png")
