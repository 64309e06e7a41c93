"""Versions of torchvision's detection helpers that do not loop over the detections in Python."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

import torch

from exporter.torch_private import patched

Tensor = torch.Tensor
#: Up to this many coordinates, torchvision itself moves each class's boxes apart.
_FEW_COORDINATES = 4000


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """Move each class's boxes away from the others, and suppress them all at once."""
    coordinates = torch.cat([boxes.flatten(), boxes.new_zeros(1)])
    is_many = torch.scalar_tensor(boxes.numel(), device=boxes.device) > _FEW_COORDINATES
    distance = coordinates.max() + 1 - coordinates.min() * is_many
    moved = boxes + (idxs.to(boxes) * distance)[:, None]
    return torch.ops.torchvision.nms(moved, scores, iou_threshold)


def _paste_masks(masks: Tensor, boxes: Tensor, shape: tuple[int, int], padding: int = 1) -> Tensor:
    """Resize each mask to its box and put it there, as two matrix products."""
    heads = sys.modules["torchvision.models.detection.roi_heads"]
    masks, scale = heads.expand_masks(masks, padding=padding)
    left, top, right, bottom = heads.expand_boxes(boxes, scale).long().unbind(1)
    rows = _stretch(top, bottom, shape[0], masks.shape[-2]).to(masks.dtype)
    columns = _stretch(left, right, shape[1], masks.shape[-1]).to(masks.dtype)
    return (rows @ masks[:, 0] @ columns.mT)[:, None]


def _stretch(first: Tensor, last: Tensor, length: int, cells: int) -> Tensor:
    """For each box and pixel along one axis, the bilinear weight of each of the mask's cells."""
    pixels = torch.arange(length, device=first.device) - first[:, None]
    extent = (last - first + 1)[:, None]
    source = ((pixels + 0.5) * (cells / extent.clamp(min=1)) - 0.5).clamp(0, cells - 1)
    weights = (1 - (source[..., None] - torch.arange(cells, device=first.device)).abs()).relu()
    return weights * ((pixels >= 0) & (pixels < extent))[..., None]


_REPLACEMENTS = [
    ("torchvision.ops", "batched_nms", _batched_nms),
    ("torchvision.ops.boxes", "batched_nms", _batched_nms),
    ("torchvision.ops.boxes", "_batched_nms_vanilla", _batched_nms),
    ("torchvision.models.detection.transform", "paste_masks_in_image", _paste_masks),
]


@contextlib.contextmanager
def without_loops() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for module, name, replacement in _REPLACEMENTS:
            if module in sys.modules:
                patches.enter_context(patched(sys.modules[module], name, replacement))
        yield
