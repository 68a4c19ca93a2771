import pytest
from toolbox_cases import cases, data_of, network_of

from fasthgf import Model


@pytest.mark.parametrize("case", cases("likelihood"))
def test_log_likelihood_is_the_toolboxs(case, backend):
    model = Model(
        network_of(case, backend),
        case["response"],
        response_parameters=case["response_parameters"],
        **case["options"],
    )
    found = model.log_likelihood(case["params"], **data_of(case))
    assert found == pytest.approx(case["expected"], rel=0, abs=case["atol"])
