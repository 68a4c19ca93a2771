import numpy as np
import pytest
from toolbox_cases import cases, data_of, network_of


@pytest.mark.parametrize("case", cases("trajectory"))
def test_trajectories_match_the_matlab_toolbox(case, backend):
    data = data_of(case)
    paths = network_of(case, backend).input_data(data.pop("inputs"), **data).node_trajectories
    for node, fields in case["expected"].items():
        for field, wanted in fields.items():
            np.testing.assert_allclose(
                paths[int(node)][field][case["steps"]], wanted, case["rtol"], case["atol"]
            )
