"""Odd arrays, wrong data and junk, in each argument of each entry point."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hard_use.entry_points import ENTRY_POINTS, MASK, U, Y
from numpy.testing import assert_array_equal


def arrays_of(name):
    given = ENTRY_POINTS[name].arguments
    return {key: value for key, value in given.items() if isinstance(value, np.ndarray)}


def taking(*arguments):
    """The entry points that take any of these as an array, each with its name for it."""
    return [(name, key) for name in ENTRY_POINTS for key in arrays_of(name) if key in arguments]


def with_cell(array, value, at=1):
    changed = array.astype(type(value) if isinstance(value, float) else object)
    changed[at] = value
    return changed


FORMS = {
    "list": np.ndarray.tolist,
    "pandas": lambda x: [pd.Series, pd.DataFrame][x.ndim - 1](x) if x.ndim < 3 else x,
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": lambda x: np.frombuffer(b" " + x.tobytes(), offset=1).reshape(x.shape),
    "masked": np.ma.masked_array,
    **{str(dtype): lambda x, d=dtype: x.astype(d) for dtype in (">f8", ">i4", "i1", "f2", "O")},
}
JUNK = [
    *(None, True, -1, 0, 0.5, 2**64, -(10**400), np.nan, np.inf, 1j, np.complex64(1), "text", b"x"),
    *([], [[]], [None], [1.0, "a"], [[1.0], [1.0, 2.0]], {}, {"a": 1}, {1, 2}, object()),
    *(np.zeros((2, 2, 2)), np.zeros((0, 3)), np.array([1, 2])),
]


@pytest.mark.parametrize("name", [name for name in ENTRY_POINTS if arrays_of(name)])
def test_every_form_of_an_array_gives_the_same_result(name):
    call, arrays = ENTRY_POINTS[name], arrays_of(name)
    wanted, kept = call(), {key: array.copy() for key, array in arrays.items()}
    for form, convert in FORMS.items():
        found = call(**{key: convert(array) for key, array in arrays.items()})
        assert_array_equal(found, wanted, form)
    np.testing.assert_equal(arrays, kept)


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_junk_works_or_is_refused(name):
    call = ENTRY_POINTS[name]
    empty = {key: array[:0] for key, array in arrays_of(name).items()}
    for change in [empty, *({key: junk} for key in call.arguments for junk in JUNK)]:
        # FloatingPointError is how deep networks report divergence.
        with (
            suppress(ValueError, TypeError, MemoryError, FloatingPointError),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always")
            assert not np.isnan(np.asarray(call(**change), float)).any() or caught, change
        assert RuntimeWarning not in [warning.category for warning in caught], change


@pytest.mark.parametrize(("name", "key"), taking("inputs", "input_data", "x", "y", "target"))
def test_infinity_and_text_are_refused_with_their_row(name, key):
    call = ENTRY_POINTS[name]
    for cell in (np.inf, "left"):
        with pytest.raises(ValueError, match=r"(?i)row 1|row 0, column 1|\(1,|\[1,"):
            call(**{key: with_cell(call.arguments[key], cell)})


@pytest.mark.parametrize(("name", "key"), taking("time_steps"))
def test_time_cannot_run_backwards_or_lack_a_unit(name, key):
    call = ENTRY_POINTS[name]
    steps = call.arguments[key]
    for cell in (-1.0, np.nan):
        with pytest.raises(ValueError, match=r"time_steps.* row 1"):
            call(time_steps=with_cell(steps, cell))
    with pytest.raises(ValueError, match=r"time_steps.* Choose their unit"):
        call(time_steps=steps.astype(int).astype("timedelta64[ns]"))
    if name != "sample_paths":
        assert_array_equal(call(time_steps=2), call(time_steps=np.full(len(steps), 2.0)))
        with pytest.raises(ValueError, match="time_steps"):
            call(time_steps=np.append(steps, 1))


@pytest.mark.parametrize("name", [name for name, _ in taking("observed") if name != "step"])
def test_missing_inputs_and_wrong_codes(name):
    call = ENTRY_POINTS[name]
    key, wanted = "input_data" if name == "input_data" else "inputs", call()
    for filler in (np.nan, np.inf, 1e6):
        assert_array_equal(call(**{key: np.where(MASK, U, filler)}), wanted)
    for gaps in (np.where(MASK, U, None), np.ma.masked_array(U, MASK == 0)):
        assert_array_equal(call(**{key: gaps}, observed=np.ones(len(U))), wanted)
    for codes in (U + 1, 2 * U - 1):
        with pytest.raises(ValueError, match=r"values found are .*1"):
            call(**{key: codes})
    for shape in (np.c_[U, U], U[None]):
        with pytest.raises(ValueError, match=r"shape|columns"):
            call(**{key: shape})


@pytest.mark.parametrize(("name", "key"), taking("responses", "response_function_inputs"))
def test_responses_as_a_column_missed_or_miscoded(name, key):
    call = ENTRY_POINTS[name]
    assert_array_equal(call(**{key: Y[:, None]}), call())
    missed = call(**{key: with_cell(Y, np.nan)})
    assert np.isfinite(missed).all()
    for choice in (0.0, 1.0):
        assert not np.array_equal(missed, call(**{key: with_cell(Y, choice)}))
    with pytest.raises(ValueError, match=r"values found are .*1, 2"):
        call(**{key: Y + 1})
    with pytest.raises(ValueError, match="12 trials"):
        call(**{key: Y[1:]})


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_a_misspelt_name_is_refused_with_the_nearest(name):
    call = ENTRY_POINTS[name]
    for key, value in call.arguments.items():
        if isinstance(value, str) and key != "name":
            with pytest.raises(ValueError, match=f"Did you mean '{value}'"):
                call(**{key: value + value[-1]})
    assert np.size(call())
