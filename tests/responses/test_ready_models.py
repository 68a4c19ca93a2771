import pickle

import numpy as np
import pytest
from toolbox_cases import cases, data_of

from fasthgf import Cohort, Model, load_data, models
from fasthgf.priors import LogNormal

U, Y = load_data("binary")
PRICES = load_data("continuous")[:100]
PAYOFFS = (np.random.default_rng(0).random((100, 3)) < [0.2, 0.5, 0.8]).astype(float)
FITS = {case.id: case.values[0] for case in cases("fit")}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("standard_unit_square_sigmoid", lambda _: models.binary_hgf()),
        ("ehgf_unit_square_sigmoid", lambda _: models.binary_hgf(volatility_updates="eHGF")),
        ("standard_bayes_optimal_binary", lambda _: models.binary_hgf(None)),
        (
            "ehgf_bayes_optimal_usdchf",
            lambda u: models.continuous_hgf(u, "bayes_optimal", volatility_updates="eHGF"),
        ),
    ],
)
def test_the_log_joint_under_default_priors_is_the_toolboxs(name, make):
    data, toolbox = data_of(FITS[name]), FITS[name]["toolbox"]
    model, params = make(data["inputs"]), toolbox["params"]
    assert model.priors.keys() == params.keys()
    prior = sum(p.log_density(p.unconstrained(params[key])) for key, p in model.priors.items())
    assert model.log_likelihood(params, **data) + prior == pytest.approx(
        toolbox["log_joint"], abs=1e-6
    )


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (models.binary_hgf(levels=2), U),
        (models.binary_hgf(["softmax_binary", "log_rt_linear"]), U),
        (models.ar1_binary_hgf("beta"), U),
        (models.ar1_binary_hgf(volatility_updates="eHGF"), U),
        (models.continuous_hgf(PRICES), PRICES),
        (models.ar1_hgf(PRICES), PRICES),
        (models.bandit_hgf(3), PAYOFFS),
        (models.categorical_hgf(3), np.arange(100) ** 2 % 3),
        (models.rescorla_wagner(), U),
        (models.bandit_rescorla_wagner(3), PAYOFFS),
        (models.dual_rescorla_wagner(), PAYOFFS[:, :2]),
        (models.pearce_hall(), U),
        (models.sutton_k1(), U),
        (models.kalman(PRICES), PRICES),
    ],
)
def test_each_stands_at_its_medians_and_every_free_parameter_matters(model, inputs):
    model, responses = pickle.loads(pickle.dumps(model)), model.simulate({}, inputs, seed=0)
    medians = {name: prior.native(prior.mean) for name, prior in model.priors.items()}
    value, slopes = model.value_and_grad(medians, inputs, responses)
    assert value == pytest.approx(model.log_likelihood({}, inputs, responses))
    moved = {
        name: prior.native(prior.mean - 0.1 * prior.sd) for name, prior in model.priors.items()
    }
    value, slopes = model.value_and_grad(moved, inputs, responses)
    assert np.isfinite(value)
    assert all(np.isfinite(slope) and slope != 0 for slope in slopes.values())


def test_phi_and_m_set_the_autoconnection_and_the_drift():
    params = {"phi": 0.2, "m": 1.5, "x_1_mean": 1.0}
    paths = models.ar1_hgf(PRICES).trajectories(params, PRICES)[1]
    before = np.r_[1.0, paths["mean"][:-1]]
    np.testing.assert_allclose(paths["expected_mean"], before + 0.2 * (1.5 - before))


def test_a_bandit_takes_rewards_and_choices_as_labs_keep_them():
    ready, choices = models.bandit_hgf(3), np.arange(100) ** 2 // 7 % 3
    ready_value = ready.log_likelihood({"omega": -3}, PAYOFFS[np.arange(100), choices], choices)
    params = {f"x_{node}_tonic_volatility": -3 for node in (3, 4, 5)} | {"inverse_temperature": 1}
    masked = Model(ready.network, "softmax").log_likelihood(
        params, PAYOFFS, choices, np.eye(3)[choices]
    )
    assert ready_value == pytest.approx(masked)


def test_the_default_bandit_survives_arms_that_are_long_left_alone():
    chances = np.where(np.arange(300)[:, None] // 50 % 2, [0.2, 0.5, 0.8], [0.8, 0.5, 0.2])
    payoffs = np.random.default_rng(0).random((300, 3)) < chances
    drawn = models.bandit_hgf(3).simulate({"inverse_temperature": [4.0] * 200}, payoffs, seed=0)
    assert np.isfinite(drawn).all()


def test_priors_are_added_and_parameters_fixed():
    fixed = {"x_2_tonic_volatility": -5, "inverse_temperature": 3, "x_2_volatility_coupling_1": 0.5}
    model = models.binary_hgf(priors={"x_1_precision": LogNormal(0, 1)}, fixed=fixed)
    assert list(model.priors) == ["x_1_tonic_volatility", "x_1_precision"]
    expected = models.binary_hgf().log_likelihood(fixed | {"x_1_precision": 1}, U, Y)
    assert model.log_likelihood({}, U, Y) == pytest.approx(expected)
    assert models.ar1_binary_hgf(fixed={"phi": 0.3}).network.attributes[2]["tonic_drift"] == 0.3
    with pytest.raises(ValueError, match="Did you mean 'omega'"):
        models.bandit_hgf(2, fixed={"omga": 1})
    with pytest.raises(ValueError, match="Did you mean 'priors'"):
        models.binary_hgf(prior={})


def test_a_cohorts_priors_cover_every_participants_start():
    prior = models.kalman(Cohort([PRICES, PRICES + 2])).priors["x_0_value"]
    assert (prior.mean, prior.sd**2) == pytest.approx((PRICES[0] + 1, PRICES[:20].var() + 1))
    with pytest.raises(ValueError, match="do not vary"):
        models.continuous_hgf(np.ones(30))
