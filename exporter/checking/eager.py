"""Runs the model on real tensors, and leaves it as it was."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from exporter.capture import trees
from exporter.capture.call import Call
from exporter.capture.paths import Path
from exporter.capture.program import outputs_of
from exporter.capture.python_calls import Transcribing
from exporter.capture.schemas import leaves, map_arguments
from exporter.capture.state import ALWAYS_SAVED, Snapshot
from exporter.capture.surroundings import seeded, surroundings
from exporter.capture.transcript import Transcript, digest
from exporter.torch_private import HigherOrderOperator, is_custom_operator

_PRODUCTS = frozenset([functional.linear, torch.addmm, torch.conv1d, torch.conv2d, torch.conv3d])
_UNINITIALISED = frozenset([torch.empty, torch.empty_like, torch.Tensor.new_empty])
_READERS = frozenset(
    ["item", "tolist", "numpy", "equal", "allclose", "is_nonzero"]
    + [f"__{name}__" for name in ("bool", "int", "float", "index", "array", "contains")]
)
#: Below this many elements in its operands, a product costs less than working out its shape.
_LARGE = 1 << 15


class Run(NamedTuple):
    transcript: Transcript
    outputs: list[torch.Tensor]


class _Budget:
    """Made-up inputs can keep a loop from ending. The first run, on the example, sets a limit."""

    def __init__(self) -> None:
        self._spent, self._limit = 0, math.inf

    def __enter__(self) -> None:
        self._spent = 0

    def __exit__(self, error: Any, *_: Any) -> None:
        if error is None and self._limit == math.inf:
            self._limit = 1000 + 20 * self._spent

    def spend(self) -> None:
        self._spent += 1
        if self._spent > self._limit:
            raise RuntimeError("the model runs far longer than on the example")

    def charged(self, body: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            self.spend()
            return body(*args, **kwargs)

        return run


class Eager:
    def __init__(self, call: Call, root: Path) -> None:
        self._call = call
        self._budget = _Budget()
        recorders = [path.program.recorder for path in root.walk()]
        self._weights = {address for x in recorders for address in x.weights}
        inputs = set(map(id, trees.tensors(call.arguments).values()))
        written = [slot.source for x in recorders for slot in x.written]
        self._written = [x for x in written if id(x) not in inputs]

    def run(self, arguments: Any, **options: Any) -> Run:
        with self.session() as session:
            return session.run(arguments, **options)

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        """Runs inside it see the state that earlier ones left. All of it is undone at the end."""
        with Snapshot(self._call.model) as snapshot, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the capture has shown the model's own
            held = [x for x in snapshot.objects if _is_small_state(x)]
            session = Session(self._call, self._identity, snapshot, self._budget)
            session.save([*self._written, *held])
            try:
                yield session
            finally:
                for tensor, saved in session.changed_tensors():
                    tensor.data = tensor.data if tensor.shape == saved.shape else saved
                    tensor.data.copy_(saved)

    def _identity(self, tensor: torch.Tensor) -> Any:
        return id(tensor) if id(tensor) in self._weights or _is_weight(tensor) else digest(tensor)


def _is_weight(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_nested)
    return isinstance(tensor, torch.nn.Parameter) or tensor.is_meta or not is_dense


def _is_small_state(x: Any) -> bool:
    return type(x) is torch.Tensor and not _is_weight(x) and x.numel() <= ALWAYS_SAVED


class Session:
    def __init__(
        self, call: Call, identify: Callable[..., Any], snapshot: Snapshot, budget: _Budget
    ) -> None:
        self._call, self._identify, self.snapshot, self._budget = call, identify, snapshot, budget
        self._saved: list[tuple[torch.Tensor, torch.Tensor]] = []

    def save(self, tensors: list[Any]) -> None:
        self._saved = [(x, x.detach().clone()) for x in tensors]

    def changed_tensors(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [(x, old) for x, old in self._saved if not _is_unchanged(x, old)]

    def run(self, arguments: Any, *, calls_only: bool = False, keep_results: bool = False) -> Run:
        """With `calls_only`, large products are left as zeros, so the outputs mean nothing."""
        transcript = Transcript(self._identify, torch.clone if keep_results else lambda _: None)
        transcript.note("inputs", (), list(trees.tensors(arguments).values()), None)
        skips = calls_only and not torch.is_autocast_enabled("cpu")
        with surroundings(None), seeded():
            with self._budget, _Calls(transcript, self.snapshot.watch, skips, self._budget):
                results = self._call.run(arguments)
            outputs = outputs_of(results)
            transcript.note("outputs", outputs, None, None)
            return Run(transcript, [torch.as_tensor(x).clone() for _, x in outputs])


def _is_unchanged(x: torch.Tensor, old: torch.Tensor) -> bool:
    with contextlib.suppress(NotImplementedError):  # as for float8
        if torch.equal(x, old):
            return True
    return digest(x) == digest(old)  # NaN equals nothing


class _NeedsValues(Exception):
    """The model looks at values in a run that has not computed them."""


class _Calls(Transcribing):
    def __init__(
        self, transcript: Transcript, watch: Any, skips_products: bool, budget: _Budget
    ) -> None:
        super().__init__(transcript, watch)
        self._skips_products, self._budget = skips_products, budget
        self._has_skipped = False

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self._budget.spend()
        if isinstance(func, HigherOrderOperator):  # the calls in its bodies do not come here
            args = [self._budget.charged(x) if callable(x) else x for x in args]
        if self._skips_products and func in _PRODUCTS:
            tensors = [x for x in leaves(args) if isinstance(x, torch.Tensor)]
            if sum(x.numel() for x in tensors) > _LARGE and tensors[0].numel():
                self._has_skipped = True
                return _zeros_like_result(func, args, kwargs)
        if self._has_skipped and getattr(func, "__name__", None) in _READERS:
            raise _NeedsValues
        if "embedding_bag" in getattr(func, "__name__", ""):
            _check_offsets(func, args, kwargs)
        if func in _UNINITIALISED:  # the graph has zeros there
            return func(*args, **kwargs).zero_()
        try:
            return func(*args, **kwargs)
        except NotImplementedError:
            if not is_custom_operator(func):
                raise
            return _zeros_like_result(func, args, kwargs)  # it may exist only in the runtime


def _check_offsets(func: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """PyTorch's kernel trusts its offsets, and made-up ones would crash the process."""
    names = ["input", "weight"] if func is functional.embedding_bag else ["weight", "indices"]
    given = dict(zip([*names, "offsets"], args, strict=False)) | kwargs
    offsets, indices = given.get("offsets"), given.get("indices", given.get("input"))
    if offsets is None or indices is None:
        return
    edges = [*offsets.flatten().tolist(), indices.numel()]
    if edges[0] != 0 or edges != sorted(edges):
        raise ValueError("the offsets must rise from 0 to at most the number of indices")
    has_last = args[7] if len(args) > 7 else kwargs.get("include_last_offset", False)
    if has_last and offsets.numel() < 2 and indices.numel():
        raise ValueError("the indices belong to no bag")


def _zeros_like_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    device = next(x.device for x in leaves((args, kwargs)) if isinstance(x, torch.Tensor))
    args, kwargs = map_arguments(lambda x: x.to("meta"), torch.Tensor, (args, kwargs))
    results = func(*args, **kwargs)
    return map_arguments(lambda x: torch.zeros_like(x, device=device), torch.Tensor, results)
