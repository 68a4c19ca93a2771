"""Simulates the 40 participants of `study.csv`, and writes that file to the current directory."""

import numpy as np
import pandas as pd

from fasthgf import Cohort, models

PARTICIPANTS, TRIALS = 40, 200

random = np.random.default_rng(0)
chance = np.repeat([0.8, 0.2, 0.8, 0.2, 0.8, 0.2], [60, 20, 20, 20, 20, 60])
rewarded = (random.random((PARTICIPANTS, TRIALS)) < chance).astype(float)
params = {
    "x_1_tonic_volatility": random.normal(-2, 0.8, PARTICIPANTS),
    "inverse_temperature": random.lognormal(1.2, 0.4, PARTICIPANTS),
}
model = models.binary_hgf(volatility_updates="eHGF", levels=2)
choices = model.simulate(params, Cohort(rewarded), seed=random)
choices[random.random(choices.shape) < 0.02] = np.nan

sides = {0: "left", 1: "right"}
table = {
    "id": np.repeat([f"s{number:02}" for number in range(1, PARTICIPANTS + 1)], TRIALS),
    "rewarded": pd.Series(rewarded.ravel()).map(sides),
    "choice": pd.Series(choices.ravel()).map(sides),
}
pd.DataFrame(table).to_csv("study.csv", index=False)
