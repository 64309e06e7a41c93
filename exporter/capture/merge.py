"""Merges the graphs for the two sides of a branch, with If around only what differs.

Nodes that compute the same on both sides are kept once. The rest are lined up like the lines of a
diff. Two nodes that line up become one, whose operands are chosen by the condition; a node with no
partner runs inside an If. Any alignment that keeps the order is right; a good one is also small.
"""

from __future__ import annotations

import dataclasses
import difflib
from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch

from exporter.capture.numbering import Numbering, Step, Term
from exporter.graph.builder import Graph
from exporter.graph.nodes import FOLD_LIMIT
from exporter.graph.values import Node, Scope, Value
from exporter.torch_private import expression

Choice = tuple[Term, Term]
#: Where each value of an old graph went: its new name, and the node that makes it.
Places = MutableMapping[Any, tuple[str, Node | None]]
#: Shorter runs of like nodes line up by chance.
_SHORTEST_RUN = 3


class Piece(NamedTuple):
    g: Graph
    #: The conditions of its forks that are yet to be merged, in the model's order.
    conditions: list[Value]


def merged(first: Piece, second: Piece) -> Piece:
    """A graph that is `first` where its last condition holds, and otherwise `second`."""
    first.g.dialect.reached |= second.g.dialect.reached
    first.g.dialect.typings |= second.g.dialect.typings
    try:
        return _Merger(first, second).run(line_up=True)
    except _RepeatedDraw:
        return _Merger(first, second).run(line_up=False)


class _RepeatedDraw(Exception):
    """A random node would be copied into two Ifs, and give different numbers in each."""


class _Merger:
    def __init__(self, first: Piece, second: Piece) -> None:
        self._numbering = numbering = Numbering()
        self._first = numbering.read(first.g, [*first.g.main.outputs, *first.conditions])
        self._second = numbering.read(second.g, second.g.main.outputs)
        count = len(first.g.main.outputs)
        self._outputs = list(zip(self._first.results[:count], self._second.results, strict=True))
        self._conditions = self._first.results[count:]
        self._g = Graph(first.g.dialect.opset)
        self._g.dialect, self._g.has_opset = first.g.dialect, first.g.has_opset
        self._places: Places = {}
        self._chosen: dict[tuple[int, int], Value] = {}
        self._wanted: list[Choice] = []
        self._drawn: set[int] = set()
        self._partnered: set[int] = set()
        for term in self._first.inputs:
            self._g.main.inputs.append(value := self._g.value(term.value.dtype, term.value.sizes))
            self._places[term.number] = value.name, None
        for number, tensor in numbering.constants.items():
            self._places[number] = self._g.weight(tensor).name, None

    def run(self, line_up: bool) -> Piece:
        ours, theirs = self._copy_shared()
        pairs = _lined_up(ours, theirs) if line_up else []
        self._wanted = [x for a, b in pairs for x in zip(a.operands, b.operands, strict=True)]
        self._wanted += self._outputs
        self._partnered = {step.number for pair in pairs for step in pair}
        for a, b in pairs:
            self._copy_both(a, b)
        self._g.main.outputs = [self._output(a, b) for a, b in self._outputs]
        return Piece(self._g, [self._value(x, self._places) for x in self._conditions[:-1]])

    def _copy_shared(self) -> tuple[list[Step], list[Step]]:
        """Copy the steps that may run on either side, and return the rest."""
        twins = {step.number: step for step in self._second.steps}
        shared = {step.number for step in self._first.steps} & twins.keys()
        shared |= {step.number for step in self._cone(self._conditions)}
        rest: tuple[list[Step], list[Step]] = [], []
        for side, steps in zip(rest, (self._first.steps, self._second.steps), strict=True):
            for step in steps:
                if step.number not in shared and not step.is_size_arithmetic:
                    side.append(step)
                elif step.results[0] not in self._places:
                    self._copy_both(step, twins.get(step.number, step))
        return rest

    def _copy_both(self, a: Step, b: Step) -> None:
        """Make one node that does the work of `a` on its side, and of `b` on the other."""
        operands = [self._choose(*x) for x in zip(a.operands, b.operands, strict=True)]
        self._copy(a, operands, self._places)
        for old, new in zip(b.results, a.results, strict=True):
            self._places[old] = self._places[new]

    def _cone(self, terms: Iterable[Term]) -> list[Step]:
        """The steps, in order, that are still needed to compute these terms."""
        found: dict[int, Step] = {}
        pending = list(terms)
        while pending:
            term = pending.pop()
            if term.number not in self._places and term.step and term.step.number not in found:
                found[term.step.number] = term.step
                pending += term.step.operands
        return sorted(found.values(), key=lambda step: step.position)

    def _value(self, term: Term, places: Places) -> Value:
        return _moved(term.value, self._g, places[term.number])

    def _values(self, terms: Sequence[Term], places: Places) -> list[Value]:
        return [self._value(term, places) for term in terms]

    def _copy(self, step: Step, operands: list[Value], places: Places) -> None:
        count = len(step.node.read)
        captured = zip(step.operands[count:], operands[count:], strict=True)
        outer: Places = {term.value.name: (x.name, x.node) for term, x in captured}
        node = _copied(self._g, step.node, operands[:count], outer)
        for number, name in zip(step.results, node.outputs, strict=True):
            places[number] = name, node

    def _output(self, a: Term, b: Term) -> Value:
        value = self._choose(a, b)
        sizes = [
            ours if ours == theirs else sympy.Symbol(f"size{value.name[1:]}_{axis}")
            for axis, (ours, theirs) in enumerate(zip(*map(_formulas, (a, b)), strict=True))
        ]
        return value.shaped(sizes)

    def _choose(self, a: Term, b: Term) -> Value:
        """The value that is `a` where the condition holds, and otherwise `b`."""
        sizes = a.value.sizes if _formulas(a) == _formulas(b) else None
        if self._is_same(a, b):
            return self._value(a, self._places).shaped(sizes)
        if (a.number, b.number) not in self._chosen:
            if (value := self._by_arithmetic(a, b)) is not None:
                self._chosen[a.number, b.number] = value
            else:
                self._branch(self._together_with(a, b))
        return self._chosen[a.number, b.number].shaped(sizes)

    def _is_same(self, a: Term, b: Term) -> bool:
        return self._places.get(a.number, "a")[0] == self._places.get(b.number, "b")[0]

    def _truth(self) -> Value:
        return self._g.Squeeze(self._value(self._conditions[-1], self._places), [0])

    def _by_arithmetic(self, a: Term, b: Term) -> Value | None:
        """Sizes are chosen with Where, and padding on one side only is multiplied away."""
        g, places = self._g, self._places
        if a.is_size and b.is_size and _formulas(a) == _formulas(b) != [None]:
            return g.Where(self._truth(), *self._values([a, b], places))
        for padded, plain in ((a, b), (b, a)):
            step = padded.step
            if step is None or step.node.op_type != "Pad" or padded.number in places:
                continue
            if self._is_same(step.operands[0], plain) and not self._cone(step.operands):
                x, pads, *rest = self._values(step.operands, places)
                is_padded = self._truth() if padded is a else ~self._truth()
                made: Places = {}
                self._copy(step, [x, pads * g.cast(is_padded, torch.int64), *rest], made)
                return self._value(padded, made)
        return None

    def _together_with(self, a: Term, b: Term) -> list[Choice]:
        """This choice, and the others that share work with it and can be made by now."""
        group = {(a.number, b.number): (a, b)}
        work = {step.number for step in self._cone((a, b))}
        for choice in self._wanted if work else ():
            key = choice[0].number, choice[1].number
            if key not in self._chosen:
                steps = {step.number for step in self._cone(choice)}
                if steps & work and not steps & self._partnered:
                    group[key] = choice
                    work |= steps
        return list(group.values())

    def _branch(self, choices: list[Choice]) -> None:
        def side(terms: Sequence[Term]) -> list[Value]:
            places: Places = ChainMap({}, self._places)
            for step in self._cone(terms):
                if step.is_random and step.number in self._drawn:
                    raise _RepeatedDraw
                self._drawn.add(step.number)
                self._copy(step, self._values(step.operands, places), places)
            return [x.shaped(None) for x in self._values(terms, places)]

        ours, theirs = zip(*choices, strict=True)
        results = self._g.cond(self._truth(), lambda: side(ours), lambda: side(theirs))
        for (a, b), result in zip(choices, results, strict=True):
            self._chosen[a.number, b.number] = result


def _formulas(term: Term) -> list[Any]:
    return [None] if term.value.sizes is None else [expression(n) for n in term.value.sizes]


def _moved(value: Value, g: Graph, place: tuple[str, Node | None]) -> Value:
    return Value(g, place[0], value.dtype, value.sizes, g.constants.get(place[0]), place[1])


def _copied(g: Graph, node: Node, operands: list[Value], outer: Places) -> Node:
    """Append a copy of a node from another graph. `outer` places what its bodies refer to."""
    given = iter(operands)
    copy = dataclasses.replace(
        node,
        inputs=[None if x is None else next(given) for x in node.inputs],
        outputs=[g.value(torch.bool).name for _ in node.outputs],
        attributes={
            name: _copied_body(g, x, outer) if isinstance(x, Scope) else x
            for name, x in node.attributes.items()
        },
        scope=g.scope,
    )
    g.scope.nodes.append(copy)
    return copy


def _copied_body(g: Graph, body: Scope, outer: Places) -> Scope:
    inputs = [g.value(x.dtype, x.sizes) for x in body.inputs]
    own = zip(body.inputs, inputs, strict=True)
    places: Places = ChainMap({old.name: (new.name, None) for old, new in own}, outer)
    with g.body(inputs) as scope:
        for node in body.nodes:
            copy = _copied(g, node, [_moved(x, g, places[x.name]) for x in node.read], places)
            places.update(zip(node.outputs, [(name, copy) for name in copy.outputs], strict=True))
        g.returns([_moved(x, g, places[x.name]) for x in body.outputs])
    return scope


def _lined_up(ours: list[Step], theirs: list[Step]) -> list[tuple[Step, Step]]:
    matcher = difflib.SequenceMatcher(
        a=[step.kind for step in ours], b=[step.kind for step in theirs], autojunk=False
    )
    pairs = []
    for i, j, length in matcher.get_matching_blocks():
        run = list(zip(ours[i : i + length], theirs[j : j + length], strict=True))
        if length >= _SHORTEST_RUN or any(_has_weight(step) for step, _ in run):
            pairs += run
    return pairs


def _has_weight(step: Step) -> bool:
    constants = (term.value.const for term in step.operands)
    is_product = step.node.op_type in ("MatMul", "Gemm", "Conv")
    return is_product or any(x is not None and x.numel() > FOLD_LIMIT for x in constants)
