"""How exact a black box's answers are, read from the answers themselves."""

import math
import sys
from decimal import Decimal
from numbers import Real

from ppltrees.base.errors import InputError

# As shares of the largest answer. A few operations each add half a unit in the last place.
FLOAT64_ERROR = 4 * 2.0**-53
FLOAT32_ERROR = 2.0**-24
# A few round numbers such as 0.1 and 0.95 are exact. It takes this many long ones to suggest rounding.
LONG_ANSWERS_NEEDED = 3
LONG_IN_BITS = 14
# Whole numbers, halves and the like are exact however many bits they have.
COARSEST_GRID = 2.0**-8
# A prediction has to be within this share of the largest answer, or this many rounding errors if that is more.
CLOSEST_AGREEMENT = 1e-9
AGREEMENT_IN_ERRORS = 30
# Misfits under this share of the largest answer may be put down to the box's own arithmetic.
HIDDEN_NOISE = 1e-6


class Precision:
    """`scale` is the size of the largest answer so far, and `error` the typical rounding error of one answer."""

    def __init__(self, stated_step: float | None = None) -> None:
        if stated_step is not None and not (isinstance(stated_step, Real) and 0 < stated_step < math.inf):
            raise InputError(f"precision must be a number above 0, not {stated_step!r}")
        self._least_error = 0.0 if stated_step is None else stated_step / math.sqrt(12)
        self.stated_tolerance = AGREEMENT_IN_ERRORS * self._least_error
        self._largest = 0.0
        self._most_digits = self._most_bits = 0
        self._decimal_step = self._binary_step = math.inf
        self._long_decimals: set[float] = set()

    def see(self, answer: float) -> None:
        self._largest = max(self._largest, answer := abs(answer))
        if not answer:
            return
        numerator, denominator = answer.as_integer_ratio()
        self._binary_step = min(self._binary_step, math.ldexp(1.0, 1 - denominator.bit_length()))
        self._most_bits = max(self._most_bits, numerator.bit_length())
        if self._most_digits <= 12:
            _, digits, exponent = Decimal(repr(answer)).normalize().as_tuple()
            self._most_digits = max(self._most_digits, len(digits))
            self._decimal_step = min(self._decimal_step, 10.0 ** int(exponent))
            # Counts and prices, such as 1234 and 19.99, are exact however many digits they have.
            if len(digits) >= (3 if exponent == -6 else 4) and int(exponent) <= -3:
                self._long_decimals.add(answer)

    def allow(self, error: float) -> None:
        """Take account of noise that the digits do not show, such as a solver's."""
        self._least_error = max(self._least_error, error)

    def allow_hidden_noise(self) -> None:
        self.allow(HIDDEN_NOISE * self.scale / AGREEMENT_IN_ERRORS)

    @property
    def scale(self) -> float:
        return self._largest or 1.0

    @property
    def error(self) -> float:
        errors = [self._least_error, FLOAT64_ERROR * self.scale, sys.float_info.min]
        if self._most_bits >= LONG_IN_BITS and self._binary_step <= COARSEST_GRID:
            errors.append(self._binary_step)  # A tiny answer computed as 1 - x is on a coarse grid.
            if self._most_bits <= 24:
                errors.append(FLOAT32_ERROR * self.scale)
        if self._most_digits <= 12 and len(self._long_decimals) >= LONG_ANSWERS_NEEDED:
            leading = math.ceil(math.log10(self.scale))
            errors.append(max(self._decimal_step, 10.0 ** (leading - self._most_digits)) / math.sqrt(12))
        return max(errors)

    @property
    def rounded(self) -> bool:
        """Whether the answers are too coarse for the closest agreement."""
        return AGREEMENT_IN_ERRORS * self.error > CLOSEST_AGREEMENT * self.scale

    @property
    def tolerance(self) -> float:
        """A prediction this close to an answer agrees with it."""
        return max(AGREEMENT_IN_ERRORS * self.error, CLOSEST_AGREEMENT * self.scale)
