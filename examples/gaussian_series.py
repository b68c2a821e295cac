"""Find the bursts in a noisy series, choosing the penalty by BIC, and clean a series that has outliers."""

import matplotlib.pyplot as plt
import numpy as np

from polymrf import gaussian, plot

rng = np.random.default_rng(0)
steps = np.arange(300)
bursts = sum(height * np.maximum(1 - ((steps - at) / 15) ** 2, 0) for at, height in [(60, 3), (150, -2), (240, 2.5)])
noisy = bursts + rng.normal(0, 0.3, steps.size)
path = gaussian.sparse_path(noisy)
chosen = path.select("bic")
print(f"sparse: {len(path.sizes)} pieces, {path.status}; BIC keeps {chosen.support.sum()} nonzeros")

spiky = np.sin(steps / 25) + rng.normal(0, 0.15, steps.size) + (rng.random(steps.size) < 0.1) * rng.normal(0, 3, 300)
cleaned = gaussian.robust(spiky, penalty=0.3, smooth=10)
print(f"robust: {cleaned.support.sum()} observations dropped, {cleaned.status}")

figure, (top, middle, bottom) = plt.subplots(3, figsize=(8, 8), layout="constrained")
top.plot(noisy, ".", color="0.7", label="observed")
top.plot(chosen.x, label="sparse estimate")
plot.draw_path(path, middle)
bottom.plot(spiky, ".", color="0.7", label="observed")
bottom.plot(steps[cleaned.support], spiky[cleaned.support], "x", color="C3", label="dropped")
bottom.plot(cleaned.x, label="robust estimate")
for axes in (top, bottom):
    axes.set(xlabel="time", ylabel="value")
for axes in (top, middle, bottom):
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig("gaussian_series.png", dpi=120)
