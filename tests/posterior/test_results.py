"""What `Model.sample` takes, returns and says."""

import _thread
import pickle

import numpy as np
import pandas as pd
import pytest
from networks import binary_network, reversals

import fasthgf
from fasthgf import Cohort, Model
from fasthgf.inference.posterior import SamplingWarning, chains, diagnostics
from fasthgf.inference.posterior.predictors import read_predictors
from fasthgf.priors import LogNormal, Normal

pytestmark = pytest.mark.filterwarnings("ignore:The draws may not")

OMEGA, BETA = "x_1_tonic_volatility", "inverse_temperature"
PRIORS = {OMEGA: Normal(-3, 1), BETA: LogNormal(0.5, 0.5)}
MODEL = Model(binary_network(2), "unit_square_sigmoid", PRIORS)
SHORT = {"draws": 50, "tune": 100, "seed": 0}
PEOPLE = pd.DataFrame(
    {"id": list("dcab"), "age": [40, 30, 10, 20], "arm": ["drug", "sham", "sham", "drug"]}
)


@pytest.fixture(scope="module")
def cohort():
    parts = []
    for seed, (label, length) in enumerate(zip("abcd", (30, 20, 25, 12), strict=True)):
        inputs = reversals(length, seed, period=10)
        choices = MODEL.simulate({OMEGA: -2.5, BETA: 2.0}, inputs, seed=seed)
        choices[3] = np.nan
        parts.append(pd.DataFrame({"id": label, "outcome": inputs, "choice": choices}))
    return Cohort.from_dataframe(pd.concat(parts).merge(PEOPLE), responses="choice")


@pytest.fixture(scope="module")
def tree(cohort):
    return MODEL.sample(
        cohort,
        predictors={OMEGA: ["age", "arm"]},
        seed=0,
        draws=300,
        log_likelihood=True,
        posterior_predictive=True,
    )


def test_values_are_named_and_labelled(tree):
    group = {f"{name}_group_{kind}" for name in PRIORS for kind in ("mean", "sd")}
    effects = {f"{OMEGA}_effect_age", f"{OMEGA}_effect_arm_sham"}
    assert set(tree.posterior.data_vars) == {*PRIORS, *group, *effects}
    assert tree.posterior[BETA].sizes == {"chain": 4, "draw": 300, "participant": 4}
    assert tree.posterior.participant.values.tolist() == list("abcd")
    assert tree.sample_stats["diverging"].dtype == bool
    assert 0.6 < tree.sample_stats["acceptance_rate"].mean() < 1
    assert pickle.loads(pickle.dumps(tree)).identical(tree)


def test_trial_by_trial_values_cover_the_scored_trials(tree, cohort):
    pointwise = tree.log_likelihood["response"]
    assert pointwise.sizes["observation"] == 87 - 4
    assert 3 not in pointwise.trial
    params = {name: tree.posterior[name].values for name in PRIORS}
    totals = pointwise.groupby("participant").sum().transpose(..., "participant")
    np.testing.assert_allclose(totals, MODEL.log_likelihood(params, cohort))
    # A simulated choice repeats the real one as often as the likelihood says.
    repeats = tree.posterior_predictive["response"] == tree.observed_data["response"]
    assert abs((repeats - np.exp(pointwise)).mean(("chain", "draw"))).max() < 0.06


def test_arviz_reads_the_result(tree):
    az = pytest.importorskip("arviz")
    summary = az.summary(tree, var_names=[OMEGA], round_to="none")
    r_hat, ess = diagnostics.r_hat_and_ess(np.moveaxis(tree.posterior[OMEGA].values, 2, 0))
    np.testing.assert_allclose(r_hat, summary["r_hat"], rtol=1e-6)
    np.testing.assert_allclose(ess, summary["ess_bulk"], rtol=0.05)
    assert 0 < az.loo(tree).p < 12


def test_the_effective_size_of_an_autoregression():
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(1, 4, 20_000)))
    (r_hat,), (ess,) = diagnostics.r_hat_and_ess(draws)
    assert r_hat < 1.002
    assert ess == pytest.approx(80_000 * 0.4 / 1.6, rel=0.07)
    assert diagnostics.r_hat_and_ess(draws * np.array([1, 1, 1, 2])[:, None])[0] > 1.02


def test_trouble_gives_one_warning(cohort):
    with pytest.warns(SamplingWarning, match="R-hat is .* effective sample") as caught:
        MODEL.sample(cohort, draws=30, tune=50, seed=0)
    assert [warning.filename for warning in caught] == [__file__]
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert diagnostics.problems({"x": draws}, draws == draws.max()) == ["1 of 4000 draws diverged"]


def test_a_seed_fixes_the_draws_on_any_number_of_threads(cohort):
    try:
        trees = []
        for threads in (1, 3, 6):
            fasthgf.set_num_threads(threads)
            trees.append(MODEL.sample(cohort, **SHORT))
    finally:
        fasthgf.set_num_threads(0)
    assert trees[0].identical(trees[1]) and trees[0].identical(trees[2])
    assert not trees[0].identical(MODEL.sample(cohort, **SHORT | {"seed": 1}))


def test_ctrl_c_returns_the_draws_so_far(cohort, monkeypatch):
    def interrupt(self, done):
        if done > 4 * 2000:
            _thread.interrupt_main()

    monkeypatch.setattr(chains.Progress, "__call__", interrupt)
    with pytest.warns(SamplingWarning, match="interrupted after"):
        partial = MODEL.sample(cohort, **SHORT | {"draws": 200_000}).posterior
    assert 50 < partial.sizes["draw"] < 200_000
    whole = MODEL.sample(cohort, **SHORT).posterior
    np.testing.assert_array_equal(partial[OMEGA][:, :50], whole[OMEGA])
    with pytest.raises(KeyboardInterrupt):
        MODEL.sample(cohort, tune=200_000)


def test_derived_parameters_and_a_participant_without_responses():
    derived = {OMEGA: lambda p: p["boost"] - 3}
    model = Model(binary_network(2), "unit_square_sigmoid", {"boost": Normal()}, {BETA: 2}, derived)
    inputs = reversals(20)
    posterior = model.sample(Cohort([inputs] * 2, [inputs, inputs * np.nan]), **SHORT).posterior
    np.testing.assert_allclose(posterior[OMEGA], posterior["boost"] - 3)


@pytest.mark.parametrize(
    "given",
    [
        "age",
        ["age"],
        {"age": [10, 20, 30, 40]},
        {"age": np.array([[10], [20], [30], [40]])},
        {"age": dict(zip(PEOPLE["id"], PEOPLE["age"], strict=True))},
        PEOPLE.set_index("id")[["age"]],
        pd.concat([PEOPLE] * 2).set_index("id")["age"].astype("Int64"),
    ],
)
def test_every_form_of_a_predictor_gives_the_same_column(cohort, given):
    columns = read_predictors({OMEGA: given}, list(PRIORS), cohort)[OMEGA]
    assert {name: values.tolist() for name, values in columns.items()} == {"age": [10, 20, 30, 40]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be at least 1"),
        ({"chains": 1.5}, "chains must be a whole number"),
        ({"target_accept": 1}, "between 0 and 1"),
        ({"shared": "beta"}, "Unknown shared parameter"),
        ({"group_sd": {OMEGA: -1}}, "above 0"),
        ({"group_sd": {OMEGA: 1}, "shared": OMEGA}, "is shared"),
        ({"predictors": {"age": [1, 2, 3, 4]}}, "not a free parameter"),
        ({"predictors": {OMEGA: "agee"}}, "Did you mean 'age'"),
        ({"predictors": {OMEGA: "outcome"}}, "changes within participant 'a'"),
        ({"predictors": {OMEGA: [1, 2, 3]}}, "each of 4 participants"),
        ({"predictors": {OMEGA: [1, None, 3, 4]}}, "no value for participant 'b'"),
        ({"predictors": {OMEGA: [1, 1, 1, 1]}}, "same for all"),
        ({"predictors": {OMEGA: PEOPLE["age"]}}, "Index it by participant"),
        ({"predictors": {OMEGA: {"arm": ["a", "A ", "b", "b"]}}}, "both 'A' and 'a'"),
        ({"predictors": {OMEGA: {"arm": ["a", "NA", "b", "b"]}}}, "has no value"),
        ({"predictors": {OMEGA: {"age": ["10", "20", "30", "40"]}}}, "convert it to numbers"),
    ],
)
def test_bad_options_are_named(cohort, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MODEL.sample(cohort, **options)


def test_what_cannot_be_sampled_is_refused(cohort):
    inputs = reversals(20)
    with pytest.raises(MemoryError, match="fewer draws"):
        MODEL.sample(cohort, draws=10**12)
    with pytest.raises(ValueError, match="no free parameter"):
        Model(binary_network(2), "unit_square_sigmoid").sample(cohort)
    with pytest.raises(ValueError, match="no trial has a response"):
        MODEL.sample(inputs, inputs * np.nan)
    with pytest.raises(ValueError, match="describes a group"):
        MODEL.sample(inputs, inputs, predictors={OMEGA: [1]})
    negative = Model(binary_network(2), None, {"x_1_precision": Normal(-5, 0.1)})
    with pytest.raises(ValueError, match="participant 0 is not finite"):
        negative.sample(Cohort([inputs] * 2))


def test_a_predictor_from_the_table_keeps_the_order_of_its_categories():
    arms = pd.Categorical(PEOPLE["arm"], ["sham", "drug"])
    table = PEOPLE.assign(outcome=1, **{" arm ": arms}).drop(columns="arm").set_index("age")
    found = read_predictors(["arm", "age"], [OMEGA], Cohort.from_dataframe(table))[OMEGA]
    assert {name: values.tolist() for name, values in found.items()} == {
        "arm_drug": [1, 0, 0, 1],
        "age": [40, 30, 10, 20],
    }
