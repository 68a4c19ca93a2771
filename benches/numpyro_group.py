"""The race's group model in NumPyro, set up as an expert would.

Parameters that the data pin down are centred and the others are not, the chains start near the
truth, early trajectories are cut short, and everything is compiled before the clock starts.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import problems
from numpyro.distributions import HalfNormal, Normal
from numpyro.infer import NUTS, init_to_value
from problems import PRIOR_SD, Job, Workload


def sampler(work: Workload, value_and_grad: Callable[..., Any], group: Any, chains: int) -> Job:
    """`value_and_grad(params)` gives each participant's log-likelihood and its derivatives."""
    means, count = problems.prior_means(work), len(group)

    # Each participant's own few derivatives are far cheaper than a pass back through the scan.
    @jax.custom_jvp
    def log_likelihood(params: dict[str, Any]) -> Any:
        return value_and_grad(params)[0].sum()

    @log_likelihood.defjvp
    def with_tangent(primals: Any, tangents: Any) -> tuple[Any, Any]:
        values, slopes = value_and_grad(*primals)
        return values.sum(), sum(slopes[name] @ tangents[0][name] for name in slopes)

    def model() -> None:
        effect = numpyro.sample("effect", Normal(0, PRIOR_SD / (2 * group.std())))
        params, reported = {}, [effect]
        for name, prior_mean in means.items():
            mean = numpyro.sample(f"{name}_mean", Normal(prior_mean, PRIOR_SD))
            sd = numpyro.sample(f"{name}_sd", HalfNormal(PRIOR_SD / 2))
            expected = mean + effect * (group - group.mean()) * (name == work["differs"])
            if name in work["peer_centred"]:
                theta = numpyro.sample(name, Normal(expected, sd))
            else:
                theta = expected + sd * numpyro.sample(name, Normal(jnp.zeros(count), 1))
            params[name] = jnp.exp(theta) if name == problems.TEMPERATURE else theta
            reported += [mean, sd, theta]
        numpyro.deterministic("reported", jnp.hstack(reported))
        numpyro.factor("choices", log_likelihood(params))

    start = {"effect": work["difference"]}
    for name, values in problems.parameter_sets(work, count).items():
        theta = np.log(values) if name == problems.TEMPERATURE else values
        own = theta if name in work["peer_centred"] else (theta - theta.mean()) / theta.std()
        start |= {name: own, f"{name}_mean": theta.mean(), f"{name}_sd": theta.std()}
    kernel = NUTS(
        model,
        init_strategy=init_to_value(values=start),
        max_tree_depth=(6, 10),
        step_size=0.1,
    )
    tune = work["peer_tune"]
    state = kernel.init(jax.random.key(0), tune)

    def chain(key: Any) -> Any:
        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (), {})
            return state, state.z

        _, draws = jax.lax.scan(step, state._replace(rng_key=key), length=tune + work["peer_draws"])
        return jax.vmap(kernel.postprocess_fn((), {}))(draws)["reported"][tune:]

    keys = list(jax.random.split(jax.random.key(work["seed"]), chains))
    compiled, pool = jax.jit(chain).lower(keys[0]).compile(), ThreadPoolExecutor(chains)
    return lambda: np.stack(list(pool.map(lambda key: np.asarray(compiled(key)), keys)))
