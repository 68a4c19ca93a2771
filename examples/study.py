"""A whole study, from `study.csv` to estimates, a comparison, a recovery figure and regressors.

It writes estimates.csv, recovery.png and regressors.csv to the current directory.
"""

from pathlib import Path

import pandas as pd

import fasthgf
from fasthgf import Cohort, models

table = pd.read_csv(Path(__file__).with_name("study.csv"))
sides = {"left": 0, "right": 1}
cohort = Cohort.from_dataframe(
    table, "id", "rewarded", "choice", mapping={"rewarded": sides, "choice": sides}
)
candidates = {
    "HGF": models.binary_hgf(volatility_updates="eHGF", levels=2),
    "Rescorla-Wagner": models.rescorla_wagner(),
    "Pearce-Hall": models.pearce_hall(),
}
fits = {name: model.fit(cohort) for name, model in candidates.items()}
recovery = fasthgf.recover_parameters(candidates["HGF"], cohort, fits["HGF"], seed=0)
print(fits["HGF"], fasthgf.compare(fits), recovery, sep="\n\n")

fits["HGF"].to_pandas().to_csv("estimates.csv", index=False)
fits["HGF"].regressors().to_csv("regressors.csv", index=False)
recovery.plot()[0].figure.savefig("recovery.png", dpi=90)
