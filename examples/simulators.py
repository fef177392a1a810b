"""What the three simulators draw, on two features."""

from matplotlib import pyplot
from rustglm.linear_model import SimuLinReg, SimuLogReg, SimuPoisReg

figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, simulator in zip(axes, [SimuLinReg, SimuLogReg, SimuPoisReg], strict=True):
    X, y = simulator([0.3, 1.2], intercept=0.5, n_samples=300, seed=1, verbose=False).simulate()
    figure.colorbar(ax.scatter(*X.T, c=y, s=14), label="label")
    ax.set(title=simulator.__name__, xlabel="feature 0", ylabel="feature 1")
figure.savefig("simulators.png")
