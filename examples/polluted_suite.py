"""A pytest suite whose last test passes alone and fails with the rest, for `find_the_polluting_test.py`."""

import decimal
from decimal import Decimal

import pytest


@pytest.mark.parametrize("quantity", range(20))
def test_a_line_of_the_order(quantity):
    assert quantity * Decimal("1.5") == Decimal(3 * quantity) / 2


def test_short_prices():
    decimal.getcontext().prec = 4  # Never put back.
    assert Decimal(1) / 3 == Decimal("0.3333")


@pytest.mark.parametrize("percent", range(0, 100, 5))
def test_a_discount(percent):
    assert Decimal(100 - percent) / 100 <= 1


def test_the_invoice_total():
    assert Decimal("1234.50") + Decimal("0.25") == Decimal("1234.75")
