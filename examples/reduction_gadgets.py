"""Draw the elementary min-sum problems, and a circuit for the constant 5/8, into gadgets.png."""

from fractions import Fraction

from matplotlib.figure import Figure

import gadgets
from gadgets import elementary
from polymrf.plot.gadgets import draw_circuit

figure = Figure(figsize=(17, 9), layout="constrained")
axes = figure.subplots(2, 4).ravel()
panels = {
    "COPY: a = b": elementary.copy(),
    "ADDITION: c = a + b": elementary.addition(),
    "EQUALITY: a = b": elementary.equality(),
    "POWERS: b = 2a": elementary.powers(1),
    "POWERS: b = 2a, c = 4a": elementary.powers(2),
    "NEGPOWERS: a = 1, b = 1/2, c = 1/4": elementary.negpowers(2),
    "Crossing: a = c, b = d": elementary.crossing(),
}
for ax, (title, gadget) in zip(axes, panels.items(), strict=False):
    draw_circuit(gadget, ax).set_title(title)

circuit = gadgets.Circuit()
output = circuit.constant(Fraction(5, 8))
draw_circuit(circuit, axes[-1], marginals=gadgets.evaluate(circuit, {}), names={(output, 0): "5/8"})
axes[-1].set_title("The constant 5/8, with its pseudomarginals")
figure.savefig("gadgets.png", dpi=110)
print("Wrote gadgets.png")
