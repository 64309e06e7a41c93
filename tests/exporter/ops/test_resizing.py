import pytest
import torch
from torch.nn import functional as F

import exporter
from tests.support.exported import check, op_types, run
from tests.support.resized import awkward, check_sizes, normal

IMAGES = [[(2, 2, 7, 8)], [(1, 2, 3, 13)], [(1, 2, 10, 3)]]
MODES = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "area"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
    {"mode": "bilinear", "antialias": True},
    {"mode": "bicubic"},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bicubic", "antialias": True},
]
TARGETS = [
    {"size": (1, 5)},
    {"scale_factor": 2},
    {"scale_factor": (0.5, 1.7)},
    {"scale_factor": 1.1},
]


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: "-".join(map(str, mode.items())))
def test_interpolation_at_other_sizes(mode):
    check_sizes(lambda x: [F.interpolate(x, **target, **mode) for target in TARGETS], *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_rounds_as_pytorch_does_at_every_pair_of_sizes(mode):
    pairs = [(14, 46), *((old, new) for old in range(1, 60, 3) for new in range(1, 90, 7))]
    calls = [[(1, 1, old), (new,)] for old, new in pairs]
    check_sizes(lambda x, like: F.interpolate(x, like.shape, mode=mode), *calls)
    check(lambda x: [F.interpolate(x, size, mode=mode) for size in range(1, 90)], normal(1, 1, 14))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_by_whole_factors(mode):
    def stretched(x):
        return [F.interpolate(x, scale_factor=k, mode=mode) for k in (3, 5, 7, 25, 31, 41)]

    check_sizes(stretched, [(1, 1, 5)], [(1, 1, 3000)])


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_doubling_is_one_resize(mode):
    model = check_sizes(torch.nn.Upsample(scale_factor=2, mode=mode), *IMAGES)
    assert op_types(model) == ["Resize"]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_a_factor_that_rounds_to_the_same_size_in_small_and_large_images(mode):
    def stretched(x):
        return F.interpolate(x, scale_factor=(1.1, 2.1), mode=mode)

    check_sizes(stretched, [(1, 1, 7, 8)], [(1, 1, 7, 90)], [(1, 1, 150, 8)])


def test_blending_bytes_is_refused():
    with pytest.raises(exporter.ExportError, match="fixed point"):
        exporter.export(torch.nn.Upsample(3, mode="bilinear"), torch.ones(1, 3, 2, 2).byte())


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_far_outside_the_image(mode, padding):
    def samples(x, grid):
        return [F.grid_sample(x, grid * 2, mode, padding, corners) for corners in (False, True)]

    calls = [(2, 2, 4, 5), (2, 3, 4, 2)], [(1, 2, 7, 1), (1, 9, 6, 2)]
    halfway = torch.cartesian_prod(*[torch.arange(-12, 13) / 16] * 2).view(1, 25, 25, 2)
    far = [] if padding == "reflection" else [[(1, 2, 4, 5), normal(1, 6, 6, 2) * 1e10]]
    check_sizes(
        samples, *calls, *([(1, 2, 4, 5), x] for x in (halfway * 2, awkward(1, 6, 6, 2))), *far
    )
    check(samples, *(normal(*shape).double() for shape in calls[0]))


@pytest.mark.parametrize("opset", [18, 20])
def test_an_affine_grid_samples_volumes_and_images(opset):
    def warp(x, theta):
        volume = F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False)
        grid = F.affine_grid(theta[:, :2, :3], x[:, 0].shape, True)
        return volume, F.grid_sample(x[:, 0], grid, align_corners=True)

    calls = [(2, 2, 3, 4, 5), (2, 3, 4)], [(1, 2, 2, 6, 3), (1, 3, 4)]
    check_sizes(warp, *calls, opset_version=opset)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_patches_at_other_sizes(dtype):
    def round_trip(x):
        settings = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}
        patches = F.unfold(x.to(dtype), **settings)
        return patches, F.fold(patches, x.shape[2:], **settings)

    check_sizes(round_trip, *IMAGES)


def test_antialiasing_to_a_dynamic_width_of_one_stops_in_a_check():
    def resized(x, y):
        return F.interpolate(x, (3, y.shape[0]), mode="bilinear", antialias=True)

    x = normal(1, 1, 4, 5)
    model = check_sizes(resized, [x, (4,)], [x, (2,)])
    with pytest.raises(Exception, match="requires"):
        run(model, (x, normal(1)))
