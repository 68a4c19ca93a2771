"""Filter the bundled 320-trial task, then sweep 100,000 parameter sets of a three-level network."""

import argparse
import time

import numpy as np

import fasthgf
from fasthgf.response import binary_softmax_inverse_temperature

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figure", default="sweep.png", help="where to save the figure")
parser.add_argument("--quick", action="store_true", help="sweep 1,000 sets")
options = parser.parse_args()

inputs, choices = fasthgf.load_data("binary")
network = fasthgf.Network().add_nodes(kind="binary-state", name="Outcome")
network.add_nodes(value_children=0, name="Tendency")
surprise = network.input_data(inputs).surprise(binary_softmax_inverse_temperature, choices, 4.0)
print(f"Two levels, inverse temperature 4: surprise {surprise.sum():.3f}")

network.add_nodes(volatility_children=1, name="Volatility")
model = fasthgf.Model(network, response="unit_square_sigmoid")
sets, rng = 1_000 if options.quick else 100_000, np.random.default_rng(0)
params = {
    "x_1_tonic_volatility": rng.uniform(-6, 0, sets),
    "x_2_tonic_volatility": rng.uniform(-8, -2, sets),
    "inverse_temperature": rng.uniform(0.5, 10, sets),
}
start = time.perf_counter()
log_likelihood = model.log_likelihood(params, inputs, choices)
seconds = time.perf_counter() - start
print(
    f"Three levels: {sets:,} sets in {seconds:.2f} s, {sets / seconds:,.0f} sets a second "
    f"({fasthgf.simd_level()}, {fasthgf.get_num_threads()} threads)"
)

best = {name: values[log_likelihood.argmax()] for name, values in params.items()}
print(f"Best set, with log-likelihood {log_likelihood.max():.3f}:")
for name, value in best.items():
    print(f"  {name} = {value:.3f}")

for node in (1, 2):
    network.attributes[node]["tonic_volatility"] = best[f"x_{node}_tonic_volatility"]
axs = network.input_data(inputs).plot_trajectories(responses=choices)
axs[0].figure.savefig(options.figure, dpi=90)
print(f"Saved the best set's beliefs to {options.figure}")
