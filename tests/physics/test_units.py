import numpy as np
import pytest

from magmapper.errors import InputError
from magmapper.physics.units import (
    field_text,
    field_unit,
    field_vector_text,
    left_open,
    lengths_text,
    named_unit,
    size_text,
    value_text,
)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((1_013_000,), "1.013 T"),
        ((1_013_000, 120), "1.01300 ± 0.00012 T"),
        ((-43_210.5,), "-43.2105 mT"),
        ((400.123, 0.031), "400.123 ± 0.031 µT"),
        ((0.017,), "17 nT"),
        ((0.001, 5), "0.0 ± 5.0 µT"),
        ((0,), "0 µT"),
        ((1.9e-17,), "1.9e-14 nT"),
        ((999.9, None, None, 3), "1 mT"),
        ((400, None, "gauss"), "4 G"),
        ((0.5, None, "gauss"), "5 mG"),
        ((1e6, None, "Gauss"), "10 kG"),
        ((1e6, None, "uT"), "1000000 µT"),
        ((1e6, None, "G"), "10000 G"),
    ],
)
def test_a_field_is_shown_in_a_unit_that_suits_it(arguments, text):
    assert field_text(*arguments) == text


def test_one_unit_serves_a_whole_array():
    assert (
        field_vector_text([2000, -1, 0], [10, 10, 10]) == "(2.000 ± 0.010, -0.001 ± 0.010, 0.000 ± 0.010) mT"
    )
    assert field_unit([[np.nan, 3e3]]).of([1500]) == [1.5]
    assert field_unit([np.nan]).symbol == field_unit([]).symbol == "µT"


def test_gradients_and_integrals_are_in_metres():
    assert field_unit(2020, length_power=-1).text(2020) == "2.02 T/m"
    assert field_unit(0.3, length_power=-1).text(0.3) == "300 µT/m"
    assert field_unit(5e8, length_power=1).text(5e8) == "500 mT·m"
    assert field_unit(1e8, "gauss", length_power=2).text(1e8) == "1 G·m²"


def test_tiny_and_huge_numbers_take_an_exponent():
    assert [size_text(one) for one in (1.94e-14, -0.0, 0.00012, 12345, 2e12)] == [
        *("1.9e-14", "0", "0.00012", "12000", "2e12")
    ]
    assert value_text(1.9e-14, 1.2e-15) == "(1.90 ± 0.12)e-14"
    assert value_text(123456, 2345) == "123500 ± 2300"
    assert value_text(400, 1e-300) == "400.0000000000 ± 0.0000000000"


def test_each_number_has_its_own_unit_and_digits():
    assert field_text(2.0025e-6, 4.2e-9, length_power=-1) == "2.0025 ± 0.0042 nT/m"
    assert lengths_text([15.0333, -1e-9, 120], 15) == "15.03, 0, 120"


def test_what_the_data_leave_open_is_not_measured():
    errors = left_open([5e4, 0, 3, 9e5], [1, 8e6, 2, 1e3], limit=10)
    assert errors.tolist() == [1, np.inf, 2, 1e3]
    assert field_text(0, errors[1]) == "not measured"
    assert field_vector_text([5e4, 0], errors[:2]) == "(50.0000 ± 0.0010, not measured) mT"


def test_a_unit_is_never_guessed():
    assert (named_unit("gauss").symbol, named_unit("μT").plain_symbol) == ("G", "uT")
    with pytest.raises(InputError, match="gauss, nT, uT, mT, T"):
        named_unit("MT")
