"""Matches `dynamic_shapes` to the tensors in the inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from exporter.capture import trees
from exporter.capture.dimensions import Axes
from exporter.errors import ExportError


def declared_axes(arguments: Mapping[str, Any], dynamic_shapes: Any) -> dict[trees.Path, Axes]:
    """The declared axes of each input tensor, by its path."""
    return dict(_match(dict(arguments), dynamic_shapes, ()))


def _refuse(path: trees.Path, problem: str) -> ExportError:
    return ExportError(f"dynamic_shapes{''.join(f'[{key!r}]' for key in path)} {problem}")


def _match(item: Any, spec: Any, path: trees.Path) -> Iterator[tuple[trees.Path, Axes]]:
    if spec is None:
        return
    if not isinstance(spec, Mapping | list | tuple):
        raise _refuse(path, f"must be a dict, a list or None, not {spec!r}")
    if isinstance(item, torch.Tensor):
        yield path, _axes(item, spec, path)
    elif (node := trees.children(item)) is not None:
        for keys, part, entry in _entries(item, dict(node[0]), spec, path):
            yield from _match(part, entry, (*path, *keys))
    elif spec:
        raise _refuse(path, "describes an input that is not a tensor")


def _axes(tensor: torch.Tensor, spec: Any, path: trees.Path) -> Axes:
    rank = tensor.ndim
    if not isinstance(spec, Mapping) and len(spec) != rank:
        raise _refuse(path, f"has {len(spec)} entries for a tensor with {rank} axes")
    axes = dict(spec) if isinstance(spec, Mapping) else dict(enumerate(spec))
    for axis in axes:
        if not isinstance(axis, int) or not -rank <= axis < rank:
            raise _refuse(path, f"names axis {axis!r} of a tensor with {rank} axes")
    return {axis % rank: dim for axis, dim in axes.items()}


def _entries(item: Any, parts: dict[Any, Any], spec: Any, path: trees.Path) -> list[Any]:
    """For each entry of a container's spec: the keys that lead to its input, that input, and it."""
    if isinstance(spec, Mapping):
        if unknown := [key for key in spec if key not in parts]:
            raise _refuse(path, f"names {unknown[0]!r}, but the inputs there are {list(parts)}")
        return [((key,), parts[key], entry) for key, entry in spec.items()]
    if isinstance(item, Mapping | list | tuple):
        targets = {(key,): part for key, part in parts.items()}
    else:  # an object, such as a cache: one entry for each tensor in it
        targets = trees.tensors(item)
    if len(spec) != len(targets):
        raise _refuse(path, f"has {len(spec)} entries for {len(targets)} inputs")
    return [(*target, entry) for target, entry in zip(targets.items(), spec, strict=True)]
