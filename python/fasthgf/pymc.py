"""A `Model` as the likelihood in a PyMC model. It needs no JAX."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fasthgf.inference.cohort import Cohort, cohort_of
from fasthgf.inference.model import Model
from fasthgf.inference.parameters import by_parameter

try:
    import pytensor.tensor as pt
    from pytensor.gradient import DisconnectedType, grad_not_implemented
    from pytensor.graph import Apply, Op
    from pytensor.link.numba.dispatch import numba_funcify
except ModuleNotFoundError as error:
    raise ImportError(
        "fasthgf.pymc needs PyMC 6, on Python 3.12 or later. Run `pip install pymc`."
    ) from error

__all__ = ["LogLikelihood", "log_likelihood"]


def log_likelihood(
    model: Model,
    params: Mapping[str, Any],
    inputs: Any,
    responses: Any = None,
    observed: Any = None,
    time_steps: Any = None,
    covariates: Any = None,
) -> Any:
    """`Model.log_likelihood` as a differentiable tensor, to give to `pymc.Potential`.

    The values of `params` are tensors or numbers. They broadcast together, and for a `Cohort` the
    last axis is the participant.
    """
    params = by_parameter(params)
    cohort = cohort_of(inputs, responses, observed, time_steps, covariates)
    model.bind(params, cohort)
    op = LogLikelihood(model, list(params), cohort)
    values = [pt.as_tensor(value).astype("float64") for value in params.values()]
    if isinstance(inputs, Cohort):
        shapes = {name: value.type.shape for name, value in zip(params, values, strict=True)}
        for name, shape in shapes.items():
            if shape[-1:] not in ((), (None,), (1,), (len(cohort),)):
                raise ValueError(
                    f"{name} must have the {len(cohort)} participants on its last axis, but has "
                    f"shape {shape}."
                )
        *values, _ = pt.broadcast_arrays(*values, pt.zeros(len(cohort)))
    return op.make_node(*pt.broadcast_arrays(*values)).outputs[0]


class LogLikelihood(Op):
    """From equally shaped values of the named parameters to the log-likelihood and its derivatives.

    It keeps a copy of the model and the data as they are now.
    """

    def __init__(self, model: Model, names: Sequence[str], cohort: Cohort) -> None:
        if not names:
            raise ValueError("params names no parameter. Give the ones that PyMC should vary.")
        self.model, self.cohort = copy.deepcopy((model, cohort))
        self.names = tuple(names)
        # Mistakes surface here, and not as a failure somewhere inside the sampler.
        self._evaluate([np.empty((0, len(cohort)))] * len(names))

    def make_node(self, *values: Any) -> Apply:
        tensors = [pt.as_tensor(value).astype("float64") for value in values]
        return Apply(self, tensors, [tensors[0].type() for _ in range(1 + len(tensors))])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        shape = np.shape(inputs[0])
        results = self._evaluate([np.reshape(value, (-1, len(self.cohort))) for value in inputs])
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = np.array(result, np.float64, order="C").reshape(shape)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        input_shapes = arguments[-1]
        return [input_shapes[0]] * (1 + len(self.names))

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        if not all(isinstance(other.type, DisconnectedType) for other in cotangents[1:]):
            remedy = (
                "Second derivatives need JAX: wrap Model.log_likelihood with pytensor.wrap_jax."
            )
            return [grad_not_implemented(self, *entry, remedy) for entry in enumerate(inputs)]
        return [cotangents[0] * slope for slope in outputs[1:]]

    def _evaluate(self, values: Sequence[Any]) -> list[Any]:
        params = dict(zip(self.names, values, strict=True))
        value, slopes = self.model.value_and_grad(params, self.cohort)
        return [value, *slopes.values()]


@numba_funcify.register(LogLikelihood)
def _call_from_numba(op: LogLikelihood, **context: Any) -> Callable[..., Any]:
    """Numba's usual way back to `perform`, less its warning: the work there is compiled already."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return numba_funcify.dispatch(object)(op, **context)
