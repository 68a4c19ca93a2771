import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from studies import OMEGA, choices, hgf

from fasthgf import Cohort, Model, compare

EVIDENCE = -np.array(
    [[60, 63, 65], [71, 75, 72], [55, 54, 59], [80, 86, 83], [66, 69, 70], [58, 62, 57.0]]
)


@pytest.mark.parametrize(
    "given",
    [
        EVIDENCE,
        EVIDENCE - 1e5 * np.arange(6)[:, None],
        dict(zip("abc", EVIDENCE.T.tolist(), strict=True)),
        pd.DataFrame(EVIDENCE, columns=list("abc")),
    ],
)
def test_the_worked_example(given):
    result = compare(given)
    assert_allclose(result.alpha, [6.336542, 1.300533, 1.362925], atol=1e-6)
    assert_allclose(result.frequency, result.alpha / 9)
    assert result.risk == pytest.approx(0.327104, abs=1e-6)
    assert_allclose(result.exceedance, [0.958651, 0.019613, 0.021736], atol=1e-6)
    assert_allclose(result.protected_exceedance, [0.754107, 0.122232, 0.123661], atol=1e-6)
    assert result.to_pandas()["best_for"].tolist() == [4, 1, 1]
    assert "0.7541" in repr(result)


@pytest.mark.parametrize(("first", "second"), [(1, 0), (7, 3), (5050, 4950), (100_000, 0)])
@pytest.mark.parametrize("prior", [1.0, 0.01])
def test_two_models_with_certain_evidence_follow_a_beta_distribution(first, second, prior):
    result = compare([[0, -np.inf]] * first + [[-np.inf, 0]] * second, prior=prior)
    beta = stats.beta(first + prior, second + prior)
    assert_allclose(result.exceedance, [beta.sf(0.5), beta.cdf(0.5)], atol=1e-8)


def test_fits_are_matched_by_label():
    cohort = choices(6)
    one, other = hgf().fit(cohort), hgf(mean_field_updates=True).fit(cohort)
    result = compare({"one": one, "other": other[::-1]}, criterion="bic")
    assert_array_equal(result.log_evidence, -0.5 * np.column_stack([one.bic, other.bic]))
    singly = compare({"one": list(one), "other": list(other)}, criterion="bic")
    assert_array_equal(singly.alpha, result.alpha)
    with pytest.raises(ValueError, match=r"same participants.*differs in 'p0'"):
        compare({"one": one, "other": other[1:]})


def test_fits_to_different_trials_are_refused():
    inputs = [[1, 0, 1, 1.0]]
    fits = [hgf().fit(Cohort(inputs, [responses])) for responses in ([1, 0, 1, 1], [1, 0, 1, None])]
    with pytest.raises(ValueError, match="scores other trials"):
        compare(fits)


def test_a_missing_evidence_is_dropped_only_on_request():
    table = pd.DataFrame([*EVIDENCE, [-1, np.nan, -2]], list("uvwxyzq"), list("abc"))
    with pytest.raises(ValueError, match="'b' is not finite for participants 'q'"):
        compare(table)
    result = compare(table, drop_failed=True)
    assert_array_equal(result.alpha, compare(EVIDENCE).alpha)
    assert "Left out: 'q'" in repr(result)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"a": [1.0]}, {}, "two models"),
        ({}, {}, "two models"),
        ({"a": [1.0], "b": [1.0, 2.0]}, {}, "same participants"),
        ([1.0, 2.0], {}, "shape"),
        (EVIDENCE, {"prior": 0}, "positive"),
        (EVIDENCE, {"criterion": "BIC"}, "Did you mean 'bic'"),
    ],
)
def test_bad_arguments(given, options, message):
    with pytest.raises(ValueError, match=message):
        compare(given, **options)


def test_models_of_different_data_are_not_compared():
    cohort = choices(3)
    of_inputs = Model(hgf().network, None, {OMEGA: hgf().priors[OMEGA]})
    inputs = Cohort([one.inputs for one in cohort], participants=cohort.participants)
    with pytest.raises(ValueError, match=r"'a' scores 1 column.* 'b' scores the inputs"):
        compare({"a": hgf().fit(cohort), "b": of_inputs.fit(inputs)})


@pytest.mark.parametrize("spread", [0.01, 0.3])
def test_near_ties_reach_the_point_that_plain_iteration_does(spread):
    evidence = spread * np.random.default_rng(0).normal(size=(300, 4)) + [0, spread, 0, 0]
    alpha = np.ones(4)
    for _ in range(5000):
        alpha = 1 + special.softmax(evidence + special.digamma(alpha), axis=1).sum(axis=0)
    assert_allclose(compare(evidence).alpha, alpha, atol=1e-6)
