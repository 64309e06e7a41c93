import math

import mpmath
import pytest
import torch

import exporter
from tests.support.exported import run

FUNCTIONS = [
    *("erfc", "erfcx", "erfinv", "ndtri", "log_ndtr", "gammaln", "digamma", "sinc", "entr"),
    *("i0", "i0e", "i1", "i1e", "spherical_bessel_j0", "modified_bessel_k0", "modified_bessel_k1"),
    *("scaled_modified_bessel_k0", "scaled_modified_bessel_k1"),
]
# PyTorch's own float64 results for these are off by up to 3e-6, so mpmath is the reference.
OSCILLATING = {
    "bessel_j0": mpmath.j0,
    "bessel_j1": mpmath.j1,
    "bessel_y0": lambda x: mpmath.bessely(0, x),
    "bessel_y1": lambda x: mpmath.bessely(1, x),
    "airy_ai": mpmath.airyai,
}
POLYNOMIALS = [name for name in dir(torch.special) if "polynomial" in name]
DTYPES = [torch.float64, torch.float32]


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def line(largest=300):
    """Both signs of: every scale, every crossover between formulas, poles and the non-finite."""
    positive = torch.cat(
        [
            torch.logspace(-300, largest, 400, dtype=torch.float64),
            torch.arange(1200, dtype=torch.float64) / 40,
            torch.linspace(30, 800, 99, dtype=torch.float64),
            1 - torch.logspace(-7, -1, 20, dtype=torch.float64),
            doubles(math.inf, math.nan),
        ]
    )
    return torch.cat([positive, -positive])


def compare(function, *inputs, dtype=torch.float64, rtol=1e-7, atol=1e-9):
    """PyTorch in float64 is the reference, since its float32 kernels lose digits of their own."""
    inputs = [x.to(dtype) for x in inputs]
    (actual,) = run(exporter.export(function, inputs), inputs)
    expected = function(*(x.double() for x in inputs)).to(dtype)
    rtol = max(rtol, 4 * torch.finfo(dtype).eps)
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_over_the_whole_line(name, dtype):
    compare(getattr(torch.special, name), line(), dtype=dtype)


@pytest.mark.parametrize("name", OSCILLATING)
def test_oscillating_functions(name):
    function, x = getattr(torch.special, name), torch.linspace(-20, 30, 80, dtype=torch.float64)
    x = x.abs() if "_y" in name else x
    (actual,) = run(exporter.export(function, x), [x])
    expected = doubles(*(float(OSCILLATING[name](place)) for place in x.tolist()))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-10)
    compare(function, line(largest=5), dtype=torch.float32, atol=1e-5)


@pytest.mark.parametrize("name", ["erfc", "erfinv", "log_ndtr", "i1", "modified_bessel_k0"])
def test_tiny_results_are_right_to_their_last_digits(name):
    compare(getattr(torch.special, name), line(), rtol=1e-9, atol=1e-305)


@pytest.mark.parametrize("order", [1, 2, 3, 8])
def test_polygamma(order):
    x = line(largest=3)
    # At the poles, and halfway between them, PyTorch's result is its own rounding error.
    compare(lambda x: torch.polygamma(order, x), x[(x % 0.5 != 0) | (x >= 0)])


@pytest.mark.parametrize("name", ["zeta", "gammainc", "gammaincc", "xlogy", "xlog1py"])
def test_functions_of_two_arguments(name):
    values = [0, 1e-30, 0.1, 1, 1.001, 2, 3, 7.3, 25, 100, 101.5, 9e4, 9.01e4, 2e5, 2.005e5, 1e8]
    values = doubles(*values, 1.0001e8, -0.25, -1, -7.3, -math.inf, math.inf, math.nan)
    first = values[:-2] if name == "zeta" else values  # PyTorch overflows at an infinite exponent
    compare(getattr(torch.special, name), *torch.cartesian_prod(first, values).T)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials(name):
    x = doubles(0, 1, -1, 0.5, -0.3, 0.999, 1.01, -2, 100, 1e20, math.inf, math.nan)
    degrees = doubles(-3, -0.5, 0, 1, 2, 2.7, 6, 7, 8, 9, 31, 100, 600, math.nan)
    compare(getattr(torch.special, name), *torch.cartesian_prod(x, degrees).T)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float16])
def test_floats_are_taken_apart_exactly(dtype):
    def parts(x):
        return *torch.frexp(x), x.nextafter(x * 0), x.nextafter(torch.full_like(x, math.inf))

    limits = torch.finfo(dtype)
    x = torch.cat([line(), doubles(limits.max, limits.tiny, limits.tiny * limits.eps)]).to(dtype)
    actual = run(exporter.export(parts, x), [x])
    torch.testing.assert_close(actual, list(parts(x)), rtol=0, atol=0, equal_nan=True)
