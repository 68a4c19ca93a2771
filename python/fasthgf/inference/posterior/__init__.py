"""Posterior draws for one participant or a cohort: what `Model.sample` does."""

from fasthgf.inference.posterior.chains import Settings
from fasthgf.inference.posterior.sampling import Request, SamplingWarning, sample

__all__ = ["Request", "SamplingWarning", "Settings", "sample"]
