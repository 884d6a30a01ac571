"""Decimal text to the nearest float, as a kernel. It declines the rare cases it cannot prove."""

import math
from typing import Any

import numpy as np

from omdkit.state import kernel

_REACH = 270
_FULL = 10**17  # one more digit still fits in 63 bits
_ZERO, _PLUS, _MINUS, _E = b"0+-e"
_TENS = 10 ** np.arange(8)
_EACH_BYTE = 0x01010101010101  # of seven, so that no product below needs its sign bit


def _power_of_ten(q: int) -> tuple[float, float]:
    """10^q as a float and what is left over."""
    top, bottom = 10 ** max(q, 0), 10 ** max(-q, 0)
    a, b = (top / bottom).as_integer_ratio()
    return a / b, (top * b - a * bottom) / (bottom * b)


_POWERS = np.array([_power_of_ten(q) for q in range(-_REACH, _REACH + 1)])


@kernel
def byte_at(data: Any, i: int) -> int:
    return np.int64(data[np.uint64(i)])  # type: ignore[return-value]


@kernel
def digit_at(data: Any, i: int) -> int:
    return byte_at(data, i) - _ZERO


@kernel
def scan_digits(data: Any, i: int) -> tuple[int, int]:
    """Up to seven digits, and where they end. They are read as one word, with no branch."""
    if i + 8 > data.size:
        return 0, i
    word, at = 0, np.uint64(i)
    for k in range(7):
        word |= int(np.int64(data[at + np.uint64(k)])) << 8 * k
    word ^= _ZERO * _EACH_BYTE
    others = ((word + 0x76 * _EACH_BYTE | word) & 0x80 * _EACH_BYTE) >> 7 | 1 << 56
    count = (((others & -others) - 1 & _EACH_BYTE) * _EACH_BYTE >> 48) & 0xF
    word = (word & (others & -others) - 1) << 8 * (7 - count) << 8
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word & 0xFFFF) * 10_000 + (word >> 32), i + count


@kernel
def scan_number(data: Any, i: int, point: int) -> tuple[float, int]:
    """The number that starts at i, or NaN, and where it ends. It never passes a newline."""
    sign = 1.0 - 2 * (byte_at(data, i) == _MINUS)
    i += int((byte_at(data, i) == _MINUS) | (byte_at(data, i) == _PLUS))
    first, whole, q = i, 0, 0
    rest, place = 0.0, 1.0  # the digits that do not fit, as a fraction of the last that does
    while 0 <= digit_at(data, i) <= 9:
        if whole < _FULL:
            whole = whole * 10 + digit_at(data, i)
        else:
            place *= 0.1
            rest, q = rest + place * digit_at(data, i), q + 1
        i += 1
    if byte_at(data, i) == point:
        first, i = first + 1, i + 1
        if whole < 10**10:
            digits, end = scan_digits(data, i)
            whole, q, i = whole * _TENS[np.uint64(end - i)] + digits, i - end, end
        while 0 <= digit_at(data, i) <= 9:
            if whole < _FULL:
                whole, q = whole * 10 + digit_at(data, i), q - 1
            else:
                place *= 0.1
                rest += place * digit_at(data, i)
            i += 1
    if i == first:
        return math.nan, i
    if byte_at(data, i) | 32 == _E:
        direction = -1 if byte_at(data, i + 1) == _MINUS else 1
        i += 2 if direction < 0 or byte_at(data, i + 1) == _PLUS else 1
        first, exponent = i, 0
        while 0 <= digit_at(data, i) <= 9 and i < first + 6:
            exponent, i = exponent * 10 + digit_at(data, i), i + 1
        if i == first:
            return math.nan, i
        q += direction * exponent
    return sign * _scaled(whole, rest, q), i


@kernel
def _scaled(whole: int, rest: float, q: int) -> float:
    """(whole + rest)·10^q."""
    high = float(whole)
    if whole <= 2**53 and -22 <= q <= 22:  # both factors are exact, so one rounding happens
        return float(high * _POWERS[_REACH + q, 0] if q >= 0 else high / _POWERS[_REACH - q, 0])
    if not -_REACH <= q <= _REACH:
        return math.nan
    power, low = _POWERS[_REACH + q, 0], (whole - int(high)) + rest
    product = high * power
    tail = _product_error(high, power) + (high * _POWERS[_REACH + q, 1] + low * power)
    doubt = product * 1e-28  # the sum is good to about 1e-31
    result = product + (tail - doubt)
    return float(result) if result == product + (tail + doubt) else math.nan


@kernel
def _product_error(a: float, b: float) -> float:
    """Exactly what rounding takes from a·b (Dekker 1971)."""
    a_split, b_split = a * (2**27 + 1), b * (2**27 + 1)
    a_high, b_high = a_split - (a_split - a), b_split - (b_split - b)
    a_low, b_low = a - a_high, b - b_high
    return a_low * b_low - (((a * b - a_high * b_high) - a_low * b_high) - a_high * b_low)
