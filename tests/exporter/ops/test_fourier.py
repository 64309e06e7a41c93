import pytest
import torch

from tests.support.exported import check
from tests.support.resized import check_sizes, normal

TRANSFORMS = [
    prefix + suffix for prefix in ("", "i", "r", "ir", "h", "ih") for suffix in ("fft", "fft2")
]
WINDOWS = ["hann", "hamming", "blackman", "bartlett", "kaiser"]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_at_odd_and_even_lengths(name):
    transform = getattr(torch.fft, name)
    check_sizes(lambda x: transform(x, norm="ortho"), [(2, 5, 6)], [(1, 8, 7)], [(3, 1, 2)])


@pytest.mark.parametrize("opset", [18, 20])
def test_filtering_in_the_frequency_domain(opset):
    def blur(x):
        return torch.fft.irfft(torch.fft.rfft(x, dim=0) * 0.5j, x.shape[0], dim=0)

    check_sizes(blur, [(6, 2)], [(9, 3)], [(1, 1)], opset_version=opset)


@pytest.mark.parametrize("length", [4096, 3001])
def test_long_transforms_keep_their_precision(length):
    check(lambda x: torch.fft.rfft(x, norm="ortho"), normal(length))


@pytest.mark.parametrize("center", [False, True])
def test_a_spectrogram_and_its_inverse_at_other_lengths(center):
    settings = {"n_fft": 20, "hop_length": 6, "window": torch.hamming_window(20), "center": center}

    def round_trip(x):
        spectrum = torch.stft(x, return_complex=True, **settings)
        return spectrum.abs() ** 2, torch.istft(spectrum, **settings)

    check_sizes(round_trip, [(2, 64)], [(1, 101)], [(3, 26)])


@pytest.mark.parametrize("name", WINDOWS)
def test_windows_of_a_dynamic_length(name):
    window = getattr(torch, f"{name}_window")
    check_sizes(
        lambda x: (x * window(x.shape[0]), window(x.shape[0], periodic=False)),
        [(6,)],
        [(9,)],
        [(1,)],
    )


def test_frequencies_of_a_dynamic_length():
    def grids(x):
        return torch.fft.fftfreq(x.shape[0], d=0.5), torch.fft.rfftfreq(x.shape[0])

    check_sizes(grids, [(6,)], [(9,)], [(1,)])


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_dynamic_length_is_padded_or_cut_to_a_given_one(name):
    length = (4, 7) if name.endswith("2") else 7
    check_sizes(lambda x: getattr(torch.fft, name)(x, length), [(3, 6)], [(9, 12)], [(4, 2)])
