"""What a response function of your own returns, so that it both scores and simulates."""

from typing import Any

from fasthgf.checks import namespace

__all__ = ["Bernoulli", "Beta", "Categorical", "Distribution", "Gaussian"]


class Distribution:
    """The name of a family in the core, and its parameters in the core's order."""

    family: str
    parameters: list[Any]

    def _require_one(self, **options: Any) -> None:
        if sum(value is not None for value in options.values()) != 1:
            raise TypeError(f"{type(self).__name__} takes either {' or '.join(options)}.")


class Bernoulli(Distribution):
    """A response of 0 or 1. Give the probability of a 1 or, more accurately, its log-odds."""

    family = "bernoulli"

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        self._require_one(p=p, logit=logit)
        self.parameters = [logit if p is None else namespace(p).log(p) - namespace(p).log1p(-p)]


class Categorical(Distribution):
    """A response of 0, 1, 2... Give each one's probability, or its logarithm, up to a constant."""

    family = "categorical"

    def __init__(self, p: Any = None, *, logits: Any = None) -> None:
        self._require_one(p=p, logits=logits)
        self.parameters = list(logits) if p is None else [namespace(one).log(one) for one in p]


class Gaussian(Distribution):
    """A continuous response. Give its standard deviation or its variance."""

    family = "normal"

    def __init__(self, mean: Any, sd: Any = None, *, variance: Any = None) -> None:
        self._require_one(sd=sd, variance=variance)
        # Keeping the sign of `sd` keeps a negative one invalid.
        self.parameters = [mean, variance if sd is None else sd * abs(sd)]


class Beta(Distribution):
    """A response strictly between 0 and 1, with mean `a / (a + b)`."""

    family = "beta"

    def __init__(self, a: Any, b: Any) -> None:
        self.parameters = [a, b]
