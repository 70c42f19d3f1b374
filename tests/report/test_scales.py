"""The ends of a colour scale, as a legend names them."""

import numpy as np
import pytest

from nearfar.report.html.columns import ColumnSurvey


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (np.float32([0.12345678, 7.654321]), ["0.12", "7.65"]),
        (np.array([1000.12345, 1000.45678]), ["1000.123", "1000.457"]),
        (np.array([-1e308, 1e308]), ["-1e+308", "1e+308"]),
        (np.array([1 / 3, 1 / 3]), [str(1 / 3)] * 2),
        (np.array([1234567, 2**60 + 1]), ["1234567", str(2**60 + 1)]),
    ],
)
def test_fractions_are_rounded_to_three_digits_of_their_span(values, ends):
    assert ColumnSurvey.of(values, 2).scale("x").legend()["ends"] == ends
