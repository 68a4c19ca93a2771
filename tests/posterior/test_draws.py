"""The draws against quadrature, closed forms and another sampler."""

import numpy as np
import pytest
from networks import binary_network, chain, reversals

from fasthgf import Cohort, Model, load_data
from fasthgf.inference.posterior.diagnostics import r_hat_and_ess
from fasthgf.priors import LogNormal, Normal

OMEGA, BETA = "x_1_tonic_volatility", "inverse_temperature"
PRIORS = {OMEGA: Normal(-3, 2), BETA: LogNormal(0.5, 1)}


def chooser(**options):
    return Model(binary_network(2, **options), "unit_square_sigmoid", PRIORS)


def study(participants, trials, difference=1.0):
    rng, group = np.random.default_rng(0), np.arange(participants) % 2
    truth = {
        OMEGA: rng.normal(-3.5 + difference * group, 0.4),
        BETA: np.exp(rng.normal(0.7, 0.3, participants)),
    }
    design = Cohort([reversals(trials, seed, period=25) for seed in range(participants)])
    return design.with_responses(chooser().simulate(truth, design, seed=1)), group, truth


def errors(draws):
    """The Monte Carlo errors of the mean and of the standard deviation of (chain, draw)."""
    squares = (draws - draws.mean()) ** 2
    _, (ess, square_ess) = r_hat_and_ess(np.stack([draws, squares]))
    return np.array([draws.std() / ess**0.5, squares.std() / square_ess**0.5 / (2 * draws.std())])


def assert_moments(draws, mean, sd, other_errors=0.0):
    draws = np.asarray(draws)
    gaps = np.abs([draws.mean() - mean, draws.std() - sd]) / np.hypot(errors(draws), other_errors)
    assert gaps.max() < 4


def weighted_moments(values, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights) ** 0.5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_one_participant_matches_a_grid(dtype):
    inputs, responses = load_data("binary")
    omega, log_beta = np.meshgrid(np.linspace(-5, 1, 121), np.linspace(0, 3, 121))
    grid = {OMEGA: omega, BETA: np.exp(log_beta)}
    log_joint = chooser().log_likelihood(grid, inputs, responses)
    log_joint += PRIORS[OMEGA].log_density(omega) + PRIORS[BETA].log_density(log_beta)

    posterior = chooser(dtype=dtype).sample(inputs, responses, draws=2000, seed=0).posterior
    assert set(posterior.data_vars) == set(PRIORS)
    for name, values in grid.items():
        assert posterior[name].dims == ("chain", "draw")
        assert_moments(posterior[name], *weighted_moments(values, log_joint))


@pytest.mark.filterwarnings(r"ignore:.* \d\d? of 8000 draws diverged. Try")
def test_a_curved_ridge_that_ends_at_a_cliff_matches_a_grid():
    top = "x_2_tonic_volatility"
    priors = {OMEGA: Normal(-3, 4), top: Normal(-6, 4)}
    model = Model(binary_network(3), "unit_square_sigmoid", priors, {BETA: 4.5})
    data = [values[:120] for values in load_data("binary")]
    axes = np.meshgrid(np.linspace(-14, 1, 151), np.linspace(-22, 3, 251))
    grid = dict(zip(priors, axes, strict=True))
    log_prior = sum(prior.log_density(grid[name]) for name, prior in priors.items())
    log_joint = model.log_likelihood(grid, *data) + log_prior
    posterior = model.sample(*data, draws=2000, seed=0).posterior
    for name, values in grid.items():
        assert_moments(posterior[name], *weighted_moments(values, log_joint))


@pytest.mark.parametrize("noise_sd", [5.0, 0.5, 0.01], ids=["weak", "middling", "strong"])
def test_a_normal_hierarchy_matches_its_closed_form(noise_sd):
    """One trial each, with y ~ N(offset, noise): only the group sd needs quadrature."""
    rng = np.random.default_rng(2)
    age = rng.uniform(20, 70, 8)
    y = rng.normal(1 + 0.03 * (age - 45), 0.7) + rng.normal(0, noise_sd, 8)
    model = Model(chain(), "gaussian", {"offset": Normal(0.5, 2)}, {"noise_variance": noise_sd**2})
    cohort = Cohort([[0.0]] * 8, y[:, None])
    posterior = model.sample(cohort, predictors={"offset": {"age": age}}, seed=0).posterior

    design = np.stack([np.ones(8), age - age.mean()], axis=1)
    prior = np.diag([2**2, (2 / (2 * age.std())) ** 2])
    sds = np.linspace(0.001, 5, 2000)
    total = design @ prior @ design.T + (sds**2 + noise_sd**2)[:, None, None] * np.eye(8)
    inverse = np.linalg.inv(total)
    log_weights = -(np.linalg.slogdet(total)[1] + (y - 0.5) @ inverse @ (y - 0.5) + sds**2) / 2
    assert_moments(posterior["offset_group_sd"], *weighted_moments(sds, log_weights))

    weights, gain = np.exp(log_weights - log_weights.max()), prior @ design.T @ inverse
    for at, name in enumerate(["offset_group_mean", "offset_effect_age"]):
        mean, between = weighted_moments(gain[:, at] @ (y - 0.5) + (0.5, 0)[at], log_weights)
        within = np.average((prior - gain @ design @ prior)[:, at, at], weights=weights)
        assert_moments(posterior[name], mean, np.sqrt(between**2 + within))


def test_a_shared_parameter_matches_a_grid():
    cohort, _, _ = study(4, 50)
    model = Model(binary_network(2), "unit_square_sigmoid", {BETA: PRIORS[BETA]})
    log_beta = np.linspace(-2, 3, 400)
    log_joint = model.log_likelihood({BETA: np.exp(log_beta)[:, None]}, cohort).sum(axis=1)
    posterior = model.sample(cohort, shared=BETA, seed=0).posterior
    expected = weighted_moments(log_beta, log_joint + PRIORS[BETA].log_density(log_beta))
    assert_moments(posterior[f"{BETA}_group_mean"], *expected)
    assert f"{BETA}_group_sd" not in posterior
    assert np.ptp(posterior[BETA].values, axis=2).max() == 0


def test_the_hierarchy_matches_numpyro_on_the_jax_backend():
    numpyro = pytest.importorskip("numpyro")
    import jax
    from numpyro import distributions

    from fasthgf.jax_scopes import enable_x64

    (cohort, group, _), on_jax = study(6, 40), chooser(backend="jax")

    def hierarchy():
        params = {}
        for name, prior in PRIORS.items():
            mean = numpyro.sample(f"{name}_group_mean", distributions.Normal(prior.mean, prior.sd))
            sd = numpyro.sample(f"{name}_group_sd", distributions.HalfNormal(prior.sd / 2))
            if name == OMEGA:
                effect = numpyro.sample(f"{name}_effect_group", distributions.Normal(0, prior.sd))
                mean = mean + effect * (group - 0.5)
            noise = numpyro.sample(f"{name}_noise", distributions.Normal(np.zeros(6), 1))
            params[name] = numpyro.deterministic(name, prior.native(mean + sd * noise))
        numpyro.factor("choices", on_jax.log_likelihood(params, cohort).sum())

    with enable_x64():
        kernel = numpyro.infer.NUTS(hierarchy, init_strategy=numpyro.infer.init_to_median)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=300, num_samples=1500, progress_bar=False)
        mcmc.run(jax.random.key(0))
        theirs = jax.device_get(mcmc.get_samples(group_by_chain=True))
    ours = chooser().sample(cohort, predictors={OMEGA: {"group": group}}, seed=0).posterior
    assert len(ours.data_vars) == 7
    for name, draws in ours.data_vars.items():
        for own, other in zip(np.atleast_3d(draws).T, np.atleast_3d(theirs[name]).T, strict=True):
            assert_moments(own.T, other.mean(), other.std(), errors(other.T))


def test_the_defaults_mix_and_recover_a_group_difference():
    cohort, group, truth = study(40, 320)
    labels = np.array(["control", "patient"])[group]
    # Any divergence, R-hat above 1.01 or small effective size would warn, and so fail.
    posterior = chooser().sample(cohort, predictors={OMEGA: {"group": labels}}, seed=0).posterior
    low, high = posterior[f"{OMEGA}_effect_group_patient"].quantile([0.005, 0.995])
    assert 0.3 < low < 1 < high < 1.7
    assert np.corrcoef(posterior[OMEGA].mean(("chain", "draw")), truth[OMEGA])[0, 1] > 0.85


@pytest.mark.filterwarnings("ignore:The draws may not")
def test_the_jax_backend_gives_the_same_first_draws():
    pytest.importorskip("jax")
    cohort, _, _ = study(3, 30)
    rust, jax = (
        chooser(backend=name).sample(cohort, draws=4, tune=5, chains=2, seed=0).posterior
        for name in ("rust", "jax")
    )
    np.testing.assert_allclose(jax[OMEGA], rust[OMEGA], atol=1e-3)
