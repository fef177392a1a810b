"""The losses side by side."""

import numpy as np
from matplotlib import pyplot
from rustglm.plot import plot_losses

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
margins = ["logistic", "hinge", "quadratic_hinge", "smoothed_hinge", "modified_huber"]
plot_losses(margins, left, y=1, z=np.linspace(-1.5, 2, 300)).set_title("classification")
residuals = ["squared", "huber", "absolute", "quantile", "epsilon_insensitive"]
plot_losses(residuals, right, y=0).set_title("regression")
figure.savefig("losses.png")
