#!/usr/bin/env python3
"""Prints coefficients.h: for each function, the shortest minimax polynomial that is good enough.

python3 fit_coefficients.py | clang-format --assume-filename=coefficients.h > coefficients.h
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
SIGNIFICAND_BITS = {"f32": 24, "f64": 53}
GRID_POINTS = 500
EXCHANGES = 6


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Callable[[Real], Real]
    # Turns an error of the polynomial into a relative error of the function that it serves.
    weight: Callable[[Real], Real]
    f32: tuple[float, float]
    f64: tuple[float, float] | None
    # How many bits beyond the type's own the approximation must be good for.
    spare_bits: float = 1.5


def odd(name: str, text: str, f: Callable[[Real], Real], limit: float) -> Fit:
    span = (0, limit**2)
    return Fit(
        name,
        f"{text}(x) = x + x^3 P(x^2) for |x| <= {limit}.",
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
        span,
        span,
    )


def scaled_erfc(q: Real) -> Real:
    x = 3 * (q + 0.5) / (0.5 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x + x^2 P(x) for |x| <= 0.41.",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        (-0.41, 0.41),
        (-0.41, 0.41),
        spare_bits=2,
    ),
    Fit(
        "kLog",
        "2 atanh(x/2) = x + x^3/12 + x^5 P(x^2) for |x| <= 0.344, with bits to spare for pow.",
        lambda z: (2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z) - 1 - z / 12) / z**2,
        lambda z: z**2,
        (0, 0.344**2),
        (0, 0.344**2),
        spare_bits=10,
    ),
    odd("kSin", "sin", mp.sin, 0.8),
    Fit(
        "kCos",
        "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.8.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, 0.64),
        (0, 0.64),
    ),
    odd("kTan", "tan", mp.tan, 0.8),
    odd("kAsin", "asin", mp.asin, 0.5),
    odd("kAtan", "atan", mp.atan, 1),
    odd("kSinh", "sinh", mp.sinh, 1),
    odd("kTanh", "tanh", mp.tanh, 0.625),
    Fit(
        "kErf",
        "erf(x) = x + x P(x^2) for |x| <= 1.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1),
        (0, 1),
    ),
    Fit(
        "kErfTail",
        "erf(x) = 1 - 2^P(x) for 1 <= x <= 4.",
        lambda x: mp.log(mp.erfc(x), 2),
        lambda x: mp.ln2 * mp.erfc(x) / mp.erf(x),
        (1, 4),
        None,
    ),
    Fit(
        "kErfc",
        "erfc(x) = exp(-x^2) (1 + P(x/(x + 3) - 1/2)) / (1 + 2x), from 0 until it underflows.",
        scaled_erfc,
        lambda _: 1,
        (-0.5, 10.1 / 13.1 - 0.5),
        (-0.5, 27.3 / 30.3 - 0.5),
    ),
    Fit(
        "kRelaxedErfc",
        "erfc(x) = 1 - erf(x) = 2^(x P(x)) for 0 <= x <= 9.2, both to 15 bits.",
        lambda x: mp.log(mp.erfc(x), 2) / x,
        lambda x: mp.ln2 * x * max(1, mp.erfc(x) / mp.erf(x)),
        (0, 9.2),
        None,
        spare_bits=-9,
    ),
]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: list[tuple[Real, Real, Real]], terms: int) -> tuple[list[Real], Real]:
    """Fits (x, y, weight) samples. Gives the coefficients, highest first, and the worst error."""
    reference = [(3 * i + 1) * len(samples) // (3 * terms + 3) for i in range(terms + 1)]
    for _ in range(EXCHANGES):
        chosen = [samples[i] for i in reference]
        rows = [
            [x**power for power in reversed(range(terms))] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(chosen)
        ]
        coefficients = list(mp.lu_solve(rows, [y for _, y, _ in chosen]))[:terms]
        errors = [(mp.polyval(coefficients, x) - y) * weight for x, y, weight in samples]
        reference = alternating_peaks(errors, terms + 1)
    return coefficients, max(map(abs, errors))


def shortest(fit: Fit, span: tuple[float, float], bits: int) -> list[float]:
    low, high = map(mp.mpf, span)
    nodes = (mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS))
    grid = [(low + high) / 2 - (high - low) / 2 * node for node in nodes]
    samples = [(x, fit.target(x), fit.weight(x)) for x in grid]
    attempts = (remez(samples, terms) for terms in itertools.count(2))
    best = next(found for found, error in attempts if error < 2 ** -(bits + fit.spare_bits))
    with mp.workprec(bits):
        return [float(+coefficient) for coefficient in best]


def table(fit: Fit, type_name: str, span: tuple[float, float]) -> str:
    coefficients = shortest(fit, span, SIGNIFICAND_BITS[type_name])
    spelled = [f"{c:.9g}" if type_name == "f32" else repr(c) for c in coefficients]
    return f".{type_name} = {{{', '.join(spelled)}}}"


def two_over_pi() -> str:
    count = 19
    with mp.workprec(64 * (count + 1)):
        bits = int(mp.ldexp(2 / mp.pi, 64 * count))
    return ", ".join(f"{bits >> 64 * i & (2**64 - 1):#018x}" for i in reversed(range(count)))


def main() -> None:
    mp.prec = 256
    print("// Written by fit_coefficients.py.\n#pragma once\n")
    print('#include <array>\n#include <cstdint>\n\n#include "backends/legalize/floats.h"\n')
    print("namespace gpucg::backends::math {\n")
    for fit in FITS:
        spans = {"f32": fit.f32, "f64": fit.f64}
        tables = ", ".join(table(fit, name, span) for name, span in spans.items() if span)
        print(f"/// {fit.meaning}\ninline constexpr Polynomial {fit.name} = {{{tables}}};\n")
    print("/// The bits of 2/pi after the point.")
    print(f"inline constexpr auto kTwoOverPi = std::to_array<std::uint64_t>({{{two_over_pi()}}});")
    print("\n}  // namespace gpucg::backends::math")


if __name__ == "__main__":
    main()
