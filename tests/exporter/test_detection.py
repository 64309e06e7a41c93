"""torchvision's detection helpers, where it is installed."""

import pytest
import torch

from tests.support.exported import check

torchvision = pytest.importorskip("torchvision")
COUNT = {0: "n"}


def boxes(count):
    corners = torch.randint(-8, 30, (count, 2)).float()
    return torch.cat([corners, corners + torch.randint(9, 20, (count, 2))], 1)


def test_batched_nms_with_few_and_many_boxes():
    def inputs(count):
        return boxes(count), torch.randperm(count).float(), torch.randint(4, (count,))

    def program(*tensors):
        return torchvision.ops.batched_nms(*tensors, 0.41)

    check(program, *inputs(9), also=map(inputs, [0, 300, 1200]), dynamic_shapes=[COUNT] * 3)


def test_pasting_masks():
    def inputs(count):
        return torch.rand(count, 1, 6, 6), boxes(count).clamp(0, 36)

    def program(masks, places):
        return torchvision.models.detection.transform.paste_masks_in_image(masks, places, (40, 36))

    check(program, *inputs(3), also=map(inputs, [0, 1, 20]), dynamic_shapes=[COUNT] * 2)
