#!/usr/bin/env python3
"""Simulation-based calibration of `Model.sample` (Talts et al., 2018).

Each study draws its true values from the priors. If the sampler is right, a true value is as likely
to take any rank among the posterior draws. It exits 1 if some variable's ranks are not uniform.
"""

import argparse
import sys
import warnings

import numpy as np
from scipy.stats import chisquare

from fasthgf import Cohort, Model, Network
from fasthgf.inference.posterior import SamplingWarning
from fasthgf.priors import LogNormal, Normal

OMEGA = "x_1_tonic_volatility"
#: Thinned draws are nearly independent, as the ranks need.
KEPT, THINNING, BINS = 99, 4, 10
FALSE_ALARM_RATE = 0.01


def build_model(levels: int) -> Model:
    network = Network().add_nodes(kind="binary-state").add_nodes(value_children=0)
    priors = {OMEGA: Normal(-3, 1), "inverse_temperature": LogNormal(0.5, 0.7)}
    if levels == 3:
        network.add_nodes(volatility_children=1)
        priors["x_2_tonic_volatility"] = Normal(-4, 2)
    return Model(network, "unit_square_sigmoid", priors)


def ranks_in_study(model: Model, participants: int, trials: int, seed: int) -> dict[str, int]:
    """The rank of each group value, and of the first participant's values."""
    rng, group = np.random.default_rng(seed), np.arange(participants) % 2
    truth, params = {}, {}
    for name, prior in model.priors.items():
        mean = truth[f"{name}_group_mean"] = rng.normal(prior.mean, prior.sd)
        sd = truth[f"{name}_group_sd"] = abs(rng.normal(0, prior.sd / 2))
        if name == OMEGA:
            effect = truth[f"{name}_effect_group"] = rng.normal(0, prior.sd / (2 * group.std()))
            mean = mean + effect * (group - group.mean())
        params[name] = prior.native(rng.normal(mean, sd, participants))
        truth[name] = params[name][0]

    bias = np.where(np.arange(trials) // 20 % 2, 0.2, 0.8)
    design = Cohort(rng.random((participants, trials)) < bias)
    cohort = design.with_responses(model.simulate(params, design, seed=rng))
    tree = model.sample(
        cohort, predictors={OMEGA: {"group": group}}, draws=KEPT * THINNING, chains=1, seed=rng
    )
    draws = tree.posterior.isel(chain=0, participant=0, draw=slice(None, None, THINNING))
    return {name: int((draws[name] < value).sum()) for name, value in truth.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--participants", type=int, default=8)
    parser.add_argument("--trials", type=int, default=80)
    parser.add_argument("--levels", type=int, choices=(2, 3), default=2)
    options = parser.parse_args()
    model = build_model(options.levels)
    # One short chain cannot pass the usual checks; the ranks are the check here.
    warnings.simplefilter("ignore", SamplingWarning)
    studies = [
        ranks_in_study(model, options.participants, options.trials, seed)
        for seed in range(options.studies)
    ]
    p_values = []
    for name in studies[0]:
        bins = [ranks[name] * BINS // (KEPT + 1) for ranks in studies]
        counts = np.bincount(bins, minlength=BINS)
        p_values.append(chisquare(counts).pvalue)
        print(f"{name:36} {counts}  p = {p_values[-1]:.3f}")
    uniform = min(p_values) > FALSE_ALARM_RATE / len(p_values)
    print("The ranks are uniform." if uniform else "The ranks are NOT uniform.")
    return 0 if uniform else 1


if __name__ == "__main__":
    sys.exit(main())
