"""A pass through a pipeline as one JAX program, with its batch spread over the devices.

Importing this module imports JAX.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fasthgf.checks import is_traced
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.part import Reports
from fasthgf.model.pipeline.setting import Verdict


@jax.tree_util.register_static
class _Fixed:
    """Leaves a compiled function beside its arrays."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _shardings() -> tuple[Any, Any]:
    """For a batch, and for what all devices hold. Both are None on one device."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    devices = jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]
    if len(devices) == 1:
        return None, None
    mesh = Mesh(np.array(devices), "batch")
    return NamedSharding(mesh, PartitionSpec("batch")), NamedSharding(mesh, PartitionSpec())


def placed(state: Any) -> Any:
    """A network's state as a compiled step returns it, so that one compilation serves."""
    typed = jax.tree.map(lambda leaf: np.int32(leaf) if type(leaf) is int else leaf, state)
    return jax.device_put(typed, _shardings()[1])


class Compiled:
    """Runs `function(state, x, ...)`, which returns a tree of arrays and reports.

    If it holds users' code that JAX cannot trace, its parts run one by one instead.
    """

    def __init__(self, function: Callable[..., Any], has_users_code: bool) -> None:
        self._function, self._may_fall_back, self._traceable = function, has_users_code, True
        self._split, shared = _shardings()
        self._jitted = jax.jit(self._traced, **({"out_shardings": shared} if shared else {}))

    def _traced(self, state: Any, *batch: Any) -> tuple[Any, Reports, Any, _Fixed]:
        def spread(values: Any) -> Any:
            fits = (
                self._split
                and values.ndim
                and len(values) == len(batch[0]) >= self._split.mesh.size
            )
            return jax.lax.with_sharding_constraint(values, self._split) if fits else values

        checks: list[tuple[Any, Verdict]] = []
        with setting.applied(setting.current()._replace(checks=checks)):
            arrays, reports = self._function(state, *jax.tree.map(spread, batch))
        found = [jnp.asarray(values, np.int32) for values, _ in checks]
        reports = [
            {name: value if is_traced(value) else _Fixed(value) for name, value in report.items()}
            for report in reports
        ]
        verdicts = _Fixed([verdict for _, verdict in checks])
        return arrays, reports, jnp.stack(found) if found else None, verdicts

    def __call__(self, *arguments: Any) -> tuple[Any, Reports]:
        if not self._traceable:
            return self._function(*arguments)
        try:
            arrays, reports, found, verdicts = self._jitted(*arguments)
        except Exception:
            if not self._may_fall_back:
                raise
        else:
            for verdict, values in zip(
                verdicts.value, np.asarray(found).tolist() or (), strict=True
            ):
                verdict(values)
            return arrays, [
                {name: own.value if type(own) is _Fixed else own for name, own in report.items()}
                for report in reports
            ]
        result = self._function(*arguments)
        self._traceable = False
        return result
