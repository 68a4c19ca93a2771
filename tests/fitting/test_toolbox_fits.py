import numpy as np
import pytest
from numpy.testing import assert_allclose
from toolbox_cases import cases, data_of, network_of

import fasthgf
from fasthgf import Model, Network, priors
from fasthgf.priors import LogNormal, Normal


@pytest.mark.parametrize("case", cases("fit"))
def test_a_fit_reaches_the_optimum(case, backend):
    free = {
        name: getattr(priors, prior["family"])(prior["mean"], prior["sd"])
        for name, prior in case["priors"].items()
    }
    network, data = network_of(case, backend), data_of(case)
    model = Model(network, case["response"], free, case["response_parameters"], **case["options"])
    fit, toolbox, exact = model.fit(**data), case["toolbox"], case["converged"]

    assert fit.converged
    assert fit.log_joint >= toolbox["log_joint"] - 1e-6
    # The toolbox has no tolerances where it stopped short.
    for wanted in (wanted for wanted in (toolbox, exact) if wanted["atol"]):
        theta = [prior.unconstrained(wanted["params"][name]) for name, prior in free.items()]
        assert (np.abs(fit.theta - theta) <= wanted["atol"]["params"]).all()
        for key in ("log_joint", "log_evidence"):
            assert getattr(fit, key) == pytest.approx(wanted[key], abs=wanted["atol"][key])
    scale = np.outer(*[np.sqrt(np.diag(exact["covariance"]))] * 2)
    assert_allclose(fit.covariance / scale, exact["covariance"] / scale, atol=0.02)

    both = {name: [fit.params[name], toolbox["params"][name]] for name in free}
    ours, theirs = model.log_likelihood(both, **data)
    assert theirs == pytest.approx(toolbox["log_likelihood"], abs=1e-6)
    assert fit.log_likelihood == pytest.approx(ours, abs=1e-6)
    assert fit.aic == pytest.approx(2 * len(free) - 2 * ours, abs=1e-5)
    assert fit.bic == pytest.approx(len(free) * np.log(case["n_scored"]) - 2 * ours, abs=1e-5)


def test_the_binary_hgf_on_the_example_data():
    network = (
        Network("standard", mean_field_updates=True, precision_clipping_value=1e-3)
        .add_nodes(kind="binary-state")
        .add_nodes(value_children=0, precision=10.0)
        .add_nodes(volatility_children=1, mean=1.0)
    )
    free = {
        "x_1_tonic_volatility": Normal(-3, 4),
        "x_2_tonic_volatility": Normal(-6, 4),
        "inverse_temperature": LogNormal(np.log(48), 1),
    }
    fit = Model(network, "unit_square_sigmoid", free).fit(*fasthgf.load_data("binary"))
    assert_allclose(list(fit.params.values()), [-2.1877, -6.5792, 4.7490], atol=2e-4)
    scores = fit.log_likelihood, fit.log_joint, fit.log_evidence
    assert_allclose(scores, [-57.9595, -66.1957, -66.1671], atol=1e-4)
