"""Losses and distances."""

from __future__ import annotations

import math
from typing import Any

import torch

from exporter.authoring import (
    ExportError,
    Graph,
    Size,
    Value,
    composite,
    decompose,
    known,
    lowering,
    opmath,
)
from exporter.ops.pooling_windows import along
from exporter.ops.reductions import reduce

Tensor = torch.Tensor
_NONE, _MEAN, _SUM = range(3)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@composite("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: Size) -> Any:
    axis, wide = min(x.ndim - 1, 1), opmath(x.dtype)
    target = target.long() if axis else target.long().reshape(())
    counts = target != ignored
    # PyTorch rejects a negative class, where Gather would count from the end.
    classes = torch.where(counts, torch.where(target < 0, x.shape[axis], target), 0)
    shares = (counts if weight is None else along(weight, 0, classes) * counts).to(wide)
    picked = x.gather(axis, classes.unsqueeze(axis)).squeeze(axis)
    losses = torch.where(counts, -picked.to(wide) * shares, 0)
    if reduction == _NONE and axis:
        return losses.to(x.dtype), x.new_zeros(())
    total = losses.sum() / shares.sum() if reduction == _MEAN else losses.sum()
    return total.to(x.dtype), shares.sum().to(x.dtype)


@composite("nll_loss_nd")
def nll_loss_nd(x: Tensor, *arguments: Any) -> Tensor:
    return nll_loss(x, *arguments)[0]


def _with_rows(g: Graph, x: Value, reduction: int) -> Value:
    """Over no rows, PyTorch's margin losses return uninitialised memory."""
    if reduction == _NONE or x.rank < 2:
        return x
    if known(x.shape[0] == 0):
        raise ExportError("PyTorch's result over no rows is undefined")
    return g.not_empty(x, x.shape[:1], "at least one row for a margin loss")


def _margin_shape(x: Tensor, target: Tensor, *settings: Any) -> Tensor:
    return x.new_empty(target.shape if settings[-1] == _NONE else ())


def _multilabel_shapes(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[:-1] if reduction == _NONE else ()), x.new_empty(target.shape)


@lowering("multi_margin_loss", meta=_margin_shape)
def multi_margin(g: Graph, x: Value, *arguments: Any) -> Value:
    return g.call(multi_margin_loss, _with_rows(g, x, arguments[-1]), *arguments)


@lowering("multilabel_margin_loss_forward", meta=_multilabel_shapes)
def multilabel_margin(g: Graph, x: Value, target: Value, reduction: int) -> Any:
    return g.call(multilabel_margin_loss, _with_rows(g, x, reduction), target, reduction)


def multi_margin_loss(
    x: Tensor, target: Tensor, p: Any, margin: Any, weight: Any, reduction: int
) -> Tensor:
    rows, classes = torch.atleast_2d(x), target.reshape(-1, 1)
    shortfalls = (margin - rows.gather(1, classes) + rows).clamp_min(0) ** p
    if weight is not None:
        shortfalls = shortfalls * weight.reshape(-1)[classes]
    others = torch.arange(rows.shape[1], device=x.device) != classes
    losses = torch.where(others & ~shortfalls.isnan(), shortfalls, 0).mean(1)
    return _reduced(losses.reshape(target.shape), reduction)


def multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    rows, labels = torch.atleast_2d(x), torch.atleast_2d(target)
    listed = (labels < 0).cumsum(1) == 0  # the first negative label ends the list
    labels = labels * listed
    is_target = torch.zeros_like(labels).scatter_add(1, labels, listed.long()) > 0
    shortfalls = 1 - rows.gather(1, labels).unsqueeze(2) + rows.unsqueeze(1)
    counts = listed.unsqueeze(2) & ~is_target.unsqueeze(1) & (shortfalls > 0)
    losses = torch.where(counts, shortfalls, 0).sum(1).mean(1).reshape(x.shape[:-1])
    return _reduced(losses, reduction), is_target.to(x.dtype).reshape(target.shape)


@composite("cross_entropy_loss")
def cross_entropy_of_any_size(
    x: Tensor, target: Tensor, weight: Any, reduction: int, *rest: Any
) -> Any:
    """The mean over no probabilities is NaN, which PyTorch decides from the example's size."""
    if not target.is_floating_point() or reduction != _MEAN or isinstance(x.numel(), int):
        return NotImplemented
    loss = torch.ops.aten.cross_entropy_loss.default.decompose(x, target, weight, reduction, *rest)
    return torch.where(x.new_full((), x.numel(), dtype=torch.int64) > 0, loss, torch.nan)


@composite("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def linear_cross_entropies(x: Tensor, *arguments: Any) -> Tensor:
    return _linear_cross_entropy(x, *arguments[:4], "none", arguments[4], 0.0)


@composite("torch_nn::_linear_cross_entropy_batch_chunked")
def linear_cross_entropy(x: Tensor, *arguments: Any) -> Any:
    if any(arguments[-3:]):  # gradients are wanted
        return NotImplemented
    return _linear_cross_entropy(x, *arguments[:7]), *(x.new_empty(0) for _ in range(3))


def _linear_cross_entropy(
    x: Tensor, matrix: Tensor, target: Tensor, bias: Any, weight: Any, *settings: Any
) -> Tensor:
    reduction, ignored, smoothing = settings
    scores = torch.nn.functional.linear(x, matrix, bias)
    return torch.nn.functional.cross_entropy(
        scores, target, weight, ignore_index=ignored, reduction=reduction, label_smoothing=smoothing
    )


def _lengths(lengths: Any, like: Tensor) -> Tensor:
    if isinstance(lengths, Tensor):
        return lengths.reshape(-1).to(like.device, torch.int64)
    return torch.stack([like.new_full((), n, dtype=torch.int64) for n in lengths])


def _ctc_states(scores: Tensor, targets: Tensor, steps: Any, lengths: Any, blank: int) -> Any:
    """The labels with blanks between them: the score of each, and which may be skipped to."""
    scores = scores if scores.ndim == 3 else scores.unsqueeze(1)
    steps, lengths = _lengths(steps, scores).unsqueeze(1), _lengths(lengths, scores).unsqueeze(1)
    longest = targets.shape[-1]
    starts = torch.arange(lengths.shape[0], device=scores.device).unsqueeze(1) * longest
    starts = starts if targets.ndim == 2 else lengths.cumsum(0) - lengths
    states = torch.arange(2 * longest + 1, device=scores.device)
    is_label = (states % 2 == 1) & (states < 2 * lengths)
    table = torch.constant_pad_nd(targets.reshape(-1).long(), [0, 1], blank)
    labels = table[torch.where(is_label, starts + states // 2, -1)]
    may_skip = labels != labels[:, (states - 2).clamp_min(0)]
    emitted = scores.gather(2, labels.expand(scores.shape[0], -1, -1))
    opening = torch.where(states == 0, 0, -math.inf).to(scores.dtype).expand(labels.shape)
    return emitted, may_skip, opening, steps, lengths


def _ctc_step(alpha: Tensor, emitted: Tensor, may_skip: Tensor, is_running: Tensor) -> Tensor:
    padded = torch.constant_pad_nd(alpha, [2, 0], -math.inf)
    skipped = torch.where(may_skip, padded[:, :-2], -math.inf)
    arrived = torch.stack([alpha, padded[:, 1:-1], skipped]).logsumexp(0) + emitted
    return torch.where(is_running, arrived, alpha)


def _ctc_result(alpha: Tensor, lengths: Tensor, reduction: int, zero_infinity: bool) -> Tensor:
    padded = torch.constant_pad_nd(alpha, [1, 0], -math.inf)
    losses = -padded.gather(1, torch.cat([2 * lengths, 2 * lengths + 1], 1)).logsumexp(1)
    if zero_infinity:
        losses = torch.where(losses == math.inf, 0, losses)
    return _reduced(
        losses / lengths[:, 0].clamp_min(1) if reduction == _MEAN else losses, reduction
    )


def _ctc_shape(scores: Tensor, *arguments: Any) -> Tensor:
    return scores.new_empty(scores.shape[1:-1] if arguments[4] == _NONE else ())


@lowering("ctc_loss.IntList|Tensor", meta=_ctc_shape)
def ctc_loss(g: Graph, scores: Value, *arguments: Any) -> Value:
    emitted, may_skip, opening, steps, lengths = g.call(_ctc_states, scores, *arguments[:4])

    def step(time: Value, alpha: Value) -> list[Value]:
        now = g.Gather(emitted, time).shaped(alpha.shape)
        return [g.call(_ctc_step, alpha, now, may_skip, (time < steps).shaped(steps.shape))]

    (alpha,) = g.loop(scores.shape[0], step, [opening])
    return g.reshape(g.call(_ctc_result, alpha, lengths, *arguments[4:]), g.out.shape)


def _distances_shape(x: Tensor, y: Tensor, *_: Any) -> Tensor:
    return x.new_empty(
        *torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-2]
    )


@lowering("cdist", "_cdist_forward", meta=_distances_shape)
def cdist(g: Graph, x: Value, y: Value, p: float, _mode: Any) -> Value:
    if known(x.shape[-1] == 0):
        return g.full(g.out.shape, 0, x.dtype)
    if p != 2 or x.dtype == torch.float64:
        return g.call(lambda a, b: (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1), x, y)
    # A matrix product needs no tensor of all differences, and float64 absorbs its cancellation.
    x, y = g.cast(x, torch.float64), g.movedim(g.cast(y, torch.float64), -1, -2)
    lengths = reduce(g, "ReduceSum", x * x, [-1], True) + reduce(g, "ReduceSum", y * y, [-2], True)
    squares = lengths - x @ (y + y)
    return g.Sqrt(g.Where(squares < 0, 0, squares))


@composite("pdist", "_pdist_forward")
def pdist(x: Tensor, p: float) -> Tensor:
    count = x.shape[0]
    rows = torch.arange(count, device=x.device)
    pairs = (rows.unsqueeze(1) < rows).reshape(-1).nonzero_static(size=count * (count - 1) // 2)
    return torch.cdist(x, x, p).reshape(-1)[pairs[:, 0]]


decompose(
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "huber_loss",
    "mse_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
)
