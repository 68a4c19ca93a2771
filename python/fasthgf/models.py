"""Ready models, with the structure and the default priors of the Matlab HGF toolbox.

Each function returns a `Model` whose parameters stand at their priors' medians. All take:

- `response`, as for `Model`. Its default priors join the network's.
- `priors`, which add to the defaults or replace them.
- `fixed`, values for parameters that then have no prior.
- `backend`, and `missing_inputs`, which is "skip" as in the toolbox.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import log
from typing import Any, TypedDict, Unpack

import numpy as np

from fasthgf.checks import dictionary, namespace, numbers, one_of, whole_number
from fasthgf.fields import FINITE, Field
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.model import Model
from fasthgf.inference.responses import ResponseModel
from fasthgf.model.network import Network
from fasthgf.priors import LogitNormal, LogNormal, Normal, Prior

__all__ = [
    "ar1_binary_hgf",
    "ar1_hgf",
    "bandit_hgf",
    "bandit_rescorla_wagner",
    "binary_hgf",
    "categorical_hgf",
    "continuous_hgf",
    "dual_rescorla_wagner",
    "kalman",
    "pearce_hall",
    "rescorla_wagner",
    "sutton_k1",
]

_BINARY_CHOICE = "unit_square_sigmoid"
_UNCLIPPED = 1e-15
_ONE_IN_TEN = log(0.1 / 0.9)
#: The inputs from which the continuous models take their scale.
_OPENING = 20


class Options(TypedDict, total=False):
    priors: Mapping[str, Prior] | None
    fixed: Mapping[str, float] | None
    backend: str
    missing_inputs: str


def binary_hgf(
    response: Any = _BINARY_CHOICE,
    *,
    volatility_updates: str = "standard",
    levels: int = 3,
    **options: Unpack[Options],
) -> Model:
    """`hgf_binary`; `ehgf_binary` with "eHGF" updates, and `uhgf_binary` with "unbounded" ones."""
    if levels not in (2, 3):
        raise ValueError(
            f"levels must be 2 or 3, but is {levels!r}. Build deeper ones as a Network."
        )
    wide = volatility_updates != "eHGF"
    priors: dict[str, Prior] = {"x_1_tonic_volatility": Normal(-3, 4 if wide else 2)}
    if levels == 3:
        priors["x_2_tonic_volatility"] = Normal(-6, 4) if wide else Normal(2, 2)
    return _model(_binary(volatility_updates, levels), response, priors, options)


def ar1_binary_hgf(
    response: Any = _BINARY_CHOICE,
    *,
    volatility_updates: str = "standard",
    **options: Unpack[Options],
) -> Model:
    """`hgf_ar1_binary` and its kin: the volatility returns to `m` at the rate `phi`."""
    network, priors = _binary(volatility_updates, 3), dict[str, Prior]()
    if volatility_updates == "standard":
        network.attributes[1]["precision"], network.attributes[2]["precision"] = 1 / 0.006, 1 / 4
        omegas, phi = (Normal(-2, 4), Normal(-6, 4)), _ONE_IN_TEN
    else:
        omegas, phi = (Normal(-3, 2), Normal(2, 2)), 0.0
    priors["x_1_tonic_volatility"], priors["x_2_tonic_volatility"] = omegas
    priors |= {"phi": LogitNormal(phi, 2**0.5), "m": Normal(1, 1)}
    return _model(network, response, priors, options, _autoregression(2))


def continuous_hgf(
    inputs: Any,
    response: Any = "gaussian",
    *,
    volatility_updates: str = "standard",
    **options: Unpack[Options],
) -> Model:
    """`hgf`, `ehgf` and `uhgf`. The priors take their scale from `inputs`, a series or a cohort."""
    return _model(_continuous(volatility_updates), response, _continuous_priors(inputs), options)


def ar1_hgf(
    inputs: Any,
    response: Any = "gaussian",
    *,
    volatility_updates: str = "standard",
    **options: Unpack[Options],
) -> Model:
    """`hgf_ar1`: as `continuous_hgf`, and the state returns to `m` at the rate `phi`."""
    priors = _continuous_priors(inputs)
    priors |= {
        "x_1_tonic_volatility": Normal(priors["x_1_tonic_volatility"].mean - 2, 10),
        "x_2_tonic_volatility": Normal(-6, 10),
        "phi": LogitNormal(_ONE_IN_TEN, 10),
        "m": priors["x_1_mean"],
    }
    return _model(_continuous(volatility_updates), response, priors, options, _autoregression(1))


def bandit_hgf(
    n_arms: int,
    response: Any = "softmax",
    *,
    volatility_updates: str = "robust",
    **options: Unpack[Options],
) -> Model:
    """`hgf_binary_mab`: only the chosen arm is observed, and `omega` serves all arms.

    The toolbox's updates are "standard", under which an arm's return after a long absence often
    makes the beliefs invalid.
    """
    count = whole_number("n_arms", n_arms, 2)
    network = _network(volatility_updates).add_nodes(kind="binary-state", n_nodes=count)
    for arm in range(count):
        network.add_nodes(value_children=arm, precision=10.0)
    states = list(range(count, 2 * count))
    network.add_nodes(volatility_children=states, mean=1.0)
    priors = {"omega": Normal(-2, 4), f"x_{2 * count}_tonic_volatility": Normal(-6, 4)}
    derived = {f"x_{state}_tonic_volatility": (_same, "omega") for state in states}
    return _model(network, response, priors, options, derived, feedback="chosen")


def categorical_hgf(
    n_categories: int,
    response: Any = "softmax",
    *,
    volatility_updates: str = "standard",
    **options: Unpack[Options],
) -> Model:
    """`hgf_categorical`: `omega` serves all outcomes, and `th` is `theta_share / 10`."""
    count = whole_number("n_categories", n_categories, 2)
    network = _network(volatility_updates).add_nodes(
        kind="categorical-state", n_categories=count, binary_parameters={"mean_3": 1.0}
    )
    top = 2 * count + 1
    priors = {
        "omega": Normal(-4, 5),
        f"x_{top}_precision": LogNormal(log(10), 1),
        "theta_share": LogitNormal(0, 2**0.5),
    }
    tied = {f"x_{state}_tonic_volatility": (_same, "omega") for state in range(count + 1, top)}
    derived = {**tied, f"x_{top}_tonic_volatility": (_log_of_tenth, "theta_share")}
    return _model(network, response, priors, options, derived)


def rescorla_wagner(response: Any = _BINARY_CHOICE, **options: Unpack[Options]) -> Model:
    """`rw_binary`: a constant learning rate."""
    priors = {"x_0_learning_rate": LogitNormal(0, 1)}
    return _model(_learners("rescorla-wagner"), response, priors, options)


def bandit_rescorla_wagner(
    n_arms: int, response: Any = "softmax", **options: Unpack[Options]
) -> Model:
    """A value per arm, of which only the chosen one learns, at the rate `alpha`."""
    network = _learners("rescorla-wagner", whole_number("n_arms", n_arms, 2))
    derived = {f"x_{arm}_learning_rate": (_same, "alpha") for arm in range(network.n_nodes)}
    return _model(network, response, {"alpha": LogitNormal(0, 1)}, options, derived, "chosen")


def dual_rescorla_wagner(response: Any = "softmax", **options: Unpack[Options]) -> Model:
    """`rw_binary_dual`: the other of two options learns the opposite, at `kappa` times the rate."""
    network = _learners("rescorla-wagner", 2).add_nodes(
        kind="counterfactual", value_children=[0, 1]
    )
    derived = {f"x_{arm}_learning_rate": (_same, "alpha") for arm in (0, 1)}
    derived["x_2_weight"] = _same, "kappa"
    priors = {"alpha": LogitNormal(0, 1), "kappa": LogitNormal(0, 1)}
    return _model(network, response, priors, options, derived, feedback="chosen")


def pearce_hall(response: Any = _BINARY_CHOICE, **options: Unpack[Options]) -> Model:
    """`ph_binary`: the learning rate follows the size of the last error."""
    priors = {"x_0_associability": LogitNormal(0, 1), "x_0_intensity": LogNormal(log(0.1), 8**0.5)}
    return _model(_learners("pearce-hall"), response, priors, options)


def sutton_k1(response: Any = _BINARY_CHOICE, **options: Unpack[Options]) -> Model:
    """`sutton_k1_binary`: the learning rate is itself learnt."""
    priors = {
        "x_0_meta_learning_rate": LogNormal(0, 10),
        "x_0_value": LogitNormal(0, 4),
        "x_0_trace": LogNormal(log(0.005), 4),
    }
    return _model(_learners("sutton-k1"), response, priors, options)


def kalman(inputs: Any, response: Any = "gaussian", **options: Unpack[Options]) -> Model:
    """`kf`. The priors take their scale from `inputs`, a series or a cohort."""
    start, log_variance = _scale(inputs)
    priors = {
        "x_0_gain": LogNormal(0.1, 1),
        "x_0_value": start,
        "x_0_tonic_volatility": Normal(log_variance, 1),
        "x_0_precision": LogNormal(-log_variance, 1),
    }
    return _model(_learners("kalman"), response, priors, options)


def _network(scheme: str = "standard", clipping: float = _UNCLIPPED) -> Network:
    return Network(scheme, mean_field_updates=True, precision_clipping_value=clipping)


def _learners(kind: str, count: int = 1) -> Network:
    return _network().add_nodes(kind=kind, n_nodes=count)


def _binary(scheme: str, levels: int) -> Network:
    network = _network(scheme, 1e-3).add_nodes(kind="binary-state")
    network.add_nodes(value_children=0, precision=10.0)
    return network.add_nodes(volatility_children=1, mean=1.0) if levels == 3 else network


def _continuous(scheme: str) -> Network:
    network = _network(scheme).add_nodes().add_nodes(value_children=0)
    return network.add_nodes(volatility_children=1, mean=1.0)


def _continuous_priors(inputs: Any) -> dict[str, Prior]:
    start, log_variance = _scale(inputs)
    return {
        "x_1_mean": start,
        "x_1_precision": LogNormal(-log_variance, 1),
        "x_2_precision": LogNormal(log(10), 1),
        "x_1_tonic_volatility": Normal(log_variance, 4),
        "x_2_tonic_volatility": Normal(-4, 4),
        "x_0_precision": LogNormal(-log_variance, 2),
    }


def _scale(inputs: Any) -> tuple[Normal, float]:
    """The prior of the first state, and the log-variance of the opening inputs, over a cohort."""
    if isinstance(inputs, str):
        raise TypeError(
            f"This model takes the inputs first, to scale its priors, but got {inputs!r}."
        )
    cohort = inputs if isinstance(inputs, Cohort) else Cohort.of_one(inputs)
    values = cohort.inputs
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"inputs must hold one number per trial, but has shape {values.shape}.")
    values = values.ravel()
    if cohort.observed is not None:
        values = np.where(numbers("observed", cohort.observed).ravel() != 0, values, np.nan)
    FINITE.require("inputs", values, cohort.describe_row, np.isnan(values))
    series = np.split(values, cohort.bounds[1:-1].astype(np.intp))
    openings = [found for one in series if len(found := one[np.isfinite(one)][:_OPENING])]
    variance = np.mean([opening.var() for opening in openings]) if openings else 0.0
    if not variance > 0:
        raise ValueError(
            f"The default priors take their scale from the first {_OPENING} inputs, which do not "
            "vary. Pass a stretch of inputs that does."
        )
    firsts = np.array([opening[0] for opening in openings])
    return Normal(firsts.mean(), (variance + firsts.var()) ** 0.5), log(variance)


def _same(value: Any) -> Any:
    return value


def _complement(share: Any) -> Any:
    return 1 - share


def _product(first: Any, second: Any) -> Any:
    return first * second


def _log_of_tenth(share: Any) -> Any:
    return namespace(share).log(share / 10)


def _autoregression(node: int) -> dict[str, Any]:
    return {
        f"x_{node}_autoconnection_strength": (_complement, "phi"),
        f"x_{node}_tonic_drift": (_product, "phi", "m"),
    }


@dataclass(frozen=True)
class _Formula:
    """A derived parameter. Each source is a name, and its value where `params` leaves it out."""

    function: Callable[..., Any]
    sources: tuple[tuple[str, float], ...]

    def __call__(self, params: Mapping[str, Any]) -> Any:
        return self.function(*(params.get(name, value) for name, value in self.sources))


def _model(
    network: Network,
    response: Any,
    defaults: Mapping[str, Prior],
    options: Options,
    formulas: Mapping[str, Any] | None = None,
    feedback: str = "full",
) -> Model:
    """`formulas` gives each derived parameter a function, then the names that it reads."""
    for name in options:
        one_of("argument", name, Options.__annotations__)
    given, fixed = (dictionary(name, options.get(name)) for name in ("priors", "fixed"))
    formulas = formulas or {}
    for name in given.keys() & fixed.keys():
        raise ValueError(f"{name!r} is both in priors and in fixed. Keep one.")
    network.backend = Network(backend=options.get("backend", "auto")).backend
    responses = ResponseModel(response)
    priors = {**defaults, **responses.default_priors, **given}
    values = {name: p.native(p.mean) for name, p in priors.items() if isinstance(p, Prior)}
    shared = [name for _, *names in formulas.values() for name in names]
    known = [name for name in Model(network, response).parameter_names if name not in formulas]
    for name in {**given, **fixed}.keys() & formulas.keys():
        raise ValueError(
            f"In this model {name!r} follows from {' and '.join(map(repr, formulas[name][1:]))}. "
            "Name that, or build a Model of your own network."
        )
    for name, value in {**values, **fixed}.items():
        field = Field(one_of("parameter", name, [*shared, *known]), [0.0], False, FINITE)
        (values[name],) = field.elements(value, "fixed")
    own = {
        field.name: values.pop(field.name) for field in responses.parameters if field.name in values
    }
    derived = {
        name: _Formula(function, tuple((source, values[source]) for source in sources))
        for name, (function, *sources) in formulas.items()
    }
    for name, value in (values | {name: formula({}) for name, formula in derived.items()}).items():
        if name not in shared:
            _assign(network, name, float(value))
    priors = {name: prior for name, prior in priors.items() if name not in fixed}
    missing_inputs = options.get("missing_inputs", "skip")
    model = Model(network, response, priors, own, derived, missing_inputs, feedback)
    model.skips_unasked = "missing_inputs" not in options
    return model


def _assign(network: Network, name: str, value: float) -> None:
    _, node, key = name.split("_", 2)
    if edge := re.fullmatch(r"(value|volatility)_coupling_(\d+)", key):
        parent, child = int(node), int(edge[2])
        for end, side, other in ((parent, "children", child), (child, "parents", parent)):
            at = getattr(network.edges[end], f"{edge[1]}_{side}").index(other)
            network.attributes[end][f"{edge[1]}_coupling_{side}"][at] = value
    else:
        network.attributes[int(node)][key] = value
