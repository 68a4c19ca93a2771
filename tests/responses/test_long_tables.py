import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from networks import reversals
from numpy.testing import assert_allclose, assert_array_equal

from fasthgf import Cohort, models

COLUMNS = {"participant": "who", "inputs": "won", "responses": "key"}
MODEL = models.binary_hgf(fixed={"inverse_temperature": 2})


@pytest.fixture(params=["pandas", "polars"])
def read(request):
    library = pytest.importorskip(request.param)
    return lambda text: library.read_csv(io.StringIO(text.replace("|", "\n")))


def study():
    """Two people in turn, with unequal lengths, two blocks and missed responses."""
    parts = [
        pd.DataFrame(
            {"who": who, "won": reversals(n, seed), "key": reversals(n, seed + 9), "t": range(n)}
        )
        for seed, (who, n) in enumerate([("s2", 30), ("s1", 22)])
    ]
    table = pd.concat(parts).sort_values("t", kind="stable")
    return table.assign(run=table.t // 16, key=table.key.where(table.t % 7 != 3))


def by_hand(table):
    blocks = table.sort_values("t").groupby(["who", "run"])
    scores = {key: MODEL.log_likelihood({}, rows.won, rows.key) for key, rows in blocks}
    return [scores[who, 0] + scores[who, 1] for who in ("s2", "s1")]


def test_interleaved_rows_and_blocks_score_as_separate_series(read):
    cohort = Cohort.from_dataframe(read(study().to_csv(index=False)), **COLUMNS, block="run")
    assert cohort.participants == ["s2", "s1"]
    assert_allclose(MODEL.log_likelihood({}, pickle.loads(pickle.dumps(cohort))), by_hand(study()))
    assert_array_equal(MODEL.n_scored(cohort), [26, 19])


def test_blocks_reset_beliefs_on_both_backends(backend):
    model = models.binary_hgf(fixed={"inverse_temperature": 2}, backend=backend)
    cohort = Cohort.from_dataframe(study(), **COLUMNS, block="run")
    terms = model.pointwise_log_likelihood({}, cohort)
    assert_allclose(np.nansum(terms, axis=1), by_hand(study()))
    assert_array_equal(np.isnan(terms).sum(axis=1), [0, 8])
    assert_array_equal(terms[0, [0, 3, 16]], [-np.log(2), 0, -np.log(2)])


@pytest.mark.parametrize("dtype", ["boolean", "Int8", "Float32", "category", object, "string"])
def test_any_type_of_column_gives_the_same(dtype):
    table = study()
    typed = table.astype({"won": dtype, "key": dtype}).set_index("who")
    cohort = Cohort.from_dataframe(typed, **COLUMNS, block="run")
    assert_allclose(MODEL.log_likelihood({}, cohort), by_hand(table))


@pytest.mark.parametrize("restarts", [False, True])
def test_trial_numbers_put_shuffled_rows_in_order(restarts):
    table = study().assign(n=lambda t: t.t % 16 if restarts else t.t).sample(frac=1, random_state=1)
    cohort = Cohort.from_dataframe(table, **COLUMNS, block="run", trial="n")
    found = dict(zip(cohort.participants, MODEL.log_likelihood({}, cohort), strict=True))
    assert_allclose([found["s2"], found["s1"]], by_hand(table))


def test_regressors_join_the_users_own_rows(read):
    table = read(study().to_csv(index=False) + ",,,,\n")
    cohort = Cohort.from_dataframe(table, **COLUMNS, block="run")
    for part, count in [(cohort, 53), (cohort[1], 22)]:
        found = MODEL.regressors({}, part)
        assert type(found) is type(table)
        assert len(found) == count
        assert_array_equal(found["x_0_posterior"].to_numpy(), found["won"].to_numpy())
    assert "x_0_posterior" not in table.columns


@pytest.mark.parametrize(
    ("text", "coding"),
    [
        ("a,1,1|a,0,|a,1,0", None),
        ("a,TRUE,True|a ,FALSE,NA|a,TRUE,False|,,", None),
        ("a,1, 1|a,0, |a,1, 0", None),
        ("a,1,right|a,0,timeout|a,1,left ", {"left": 0, "right": 1, "timeout": None}),
        ("a,1,2|a,0,NA|a,1,1", {1: 0, 2: 1}),
        ("a,1,2|a,0,-99|a,1,1", {1: 0, 2: 1, -99: None}),
    ],
)
def test_codings(read, text, coding):
    cohort = Cohort.from_dataframe(
        read("who,won,key|" + text), **COLUMNS, mapping=coding and {"key": coding}
    )
    assert cohort.participants == ["a"]
    assert_array_equal([cohort.inputs, cohort.responses], [[1, 0, 1], [1, np.nan, 0]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,1,left|a,0,right", {}, "values found are 'left', 'right'.*mapping="),
        (
            "a,1,1|b,0,1|a,0,2",
            {},
            r"row 2 of the table \(participant 'a'\).*found are 1, 2.*mapping=",
        ),
        ("a,1,1|a,0,3", {"mapping": {"key": {1: 0, 2: 1}}}, "holds 3, which is not in its mapping"),
        ("a,1,1|,0,1", {}, "Row 1 has no participant"),
        ("a,1,1|A,0,1", {}, "both 'a' and 'A'"),
        ("a,1,1|a,1,0", {"trial": "won"}, "Row 1 repeats a trial"),
        ("a,1,1", {"block": "keys"}, "lacks. Did you mean 'key'"),
        ("a,1,1", {"mapping": {"left": 0}}, "a coding per column"),
        (",,", {}, "no trials"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MODEL.log_likelihood(
            {}, Cohort.from_dataframe(read("who,won,key|" + text), **COLUMNS, **options)
        )


def test_spaces_in_the_header_and_forms_of_an_accent_do_not_matter(read):
    table = read("who , won, key|Jos\u00e9,1,0|Jose\u0301,0,1")
    assert Cohort.from_dataframe(table, **COLUMNS).participants == ["Jos\u00e9"]


@pytest.mark.parametrize("resets", [[1, 1, 2], [1, np.nan, 0], [[1, 0]] * 3, [1, 0]])
def test_resets_must_be_a_flag_per_trial(resets):
    with pytest.raises(ValueError, match="resets"):
        Cohort([[0, 1, 1]], resets=[resets])


@pytest.mark.parametrize("label", ["s1\u200b", "\ufeffs1", "s1\x00", "s\u00ad1", "s1\xa0\u200d"])
def test_invisible_characters_make_no_other_participant(label):
    table = pd.DataFrame({"who": ["s1", label], "won": [1, 0], "key": [1, 1]})
    assert Cohort.from_dataframe(table, **COLUMNS).participants == ["s1"]


@pytest.mark.parametrize(
    "labels",
    [
        [7, "7"],
        ["07", "7.0"],
        ["s 1", "s1"],
        ["stable", "stable."],
        ["s1", "\uff531"],
        ["s1", "s\u200d1"],
        ["s1", "s1\nlate"],
        ["s1", "\x1b[32ms1\x1b[0m"],
    ],
)
def test_labels_that_may_be_one_are_refused(labels):
    table = pd.DataFrame({"who": labels, "won": [1, 0], "key": [1, 1]})
    with pytest.raises(ValueError, match=r"holds both|A label cannot hold"):
        Cohort.from_dataframe(table, **COLUMNS)


def test_labels_that_differ_in_a_sign_or_a_point_are_kept_apart():
    labels = ["CS+", "CS-", "1.1", "1.10", "11", "1_1"]
    table = pd.DataFrame({"who": labels, "won": 1, "key": 1})
    assert Cohort.from_dataframe(table, **COLUMNS).participants == labels


@pytest.mark.parametrize("empty", [None, np.nan, ""])
def test_an_empty_cell_may_be_a_response(read, empty):
    table = read("who,won,key|a,1,go|a,0,|a,1,None|a,1,early|,,")
    mapping = {"key": {"go": 1, empty: 0, "early": None}}
    cohort = Cohort.from_dataframe(table, **COLUMNS, mapping=mapping)
    assert_array_equal(cohort.responses, [1, 0, 0, np.nan])


def test_a_coded_word_that_pandas_dropped_is_not_taken_for_a_miss():
    text, mapping = "who,won,key\na,1,go\na,0,None\na,1,", {"key": {"go": 1, "None": 0}}
    with pytest.raises(ValueError, match="keep_default_na=False"):
        Cohort.from_dataframe(pd.read_csv(io.StringIO(text)), **COLUMNS, mapping=mapping)
    table = pd.read_csv(io.StringIO(text), keep_default_na=False)
    cohort = Cohort.from_dataframe(table, **COLUMNS, mapping=mapping)
    assert_array_equal(cohort.responses, [1, 0, np.nan])


def test_participants_are_found_by_label(read):
    table = read("who,day,won,key|101,1,1,1|102,1,0,1|102,2,1,0")
    cohort = Cohort.from_dataframe(table, **COLUMNS)
    fits = models.rescorla_wagner().fit(cohort)
    assert cohort["102"].participants == fits["102"].participants == [102]
    for holder in cohort, fits:
        with pytest.raises(IndexError, match=r"write \['102'\]"):
            holder[102]
    by_day = Cohort.from_dataframe(table, ["who", "day"], "won", "key")
    assert_array_equal(by_day[102, 2].responses, [0])


def test_regressors_of_any_table_can_be_drawn(read):
    cohort = Cohort.from_dataframe(read(study().to_csv(index=False)), **COLUMNS)
    ax = models.rescorla_wagner().fit(cohort).plot_regressors(["won", "x_0_prediction_error"])
    assert ax.images[0].get_array()[0, 1] > 0.5
    plt.close(ax.figure)
