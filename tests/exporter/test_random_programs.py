"""Random programs of views, in-place writes, broadcasting and mixed types, against eager."""

import random

import pytest
import torch

from tests.support.exported import check

DTYPES = [torch.float32, torch.float64, torch.int32, torch.int64, torch.bool]
VIEWS = [
    "{x}.transpose({d}, {e})",
    "{x}.movedim({d}, {e})",
    "{x}.unsqueeze({d})",
    "{x}.select({d}, {i})",
    "{x}.narrow({d}, 1, 2)",
    "{x}[{i}:]",
    "{x}[..., :{i}]",
    "{x}[::2]",
    "{x}[..., 1::{k}]",
    "{x}[None, {i}]",
    "{x}.flatten()",
    "{x}.reshape(-1, {x}.shape[-1])",
    "{x}.view(-1)",
    "{x}.diagonal({i})",
    "{x}.unfold({d}, 2, 2)",
    "{x}.split([1, {x}.shape[{d}] - 1], {d})[1]",
    "{x}.expand(2, *{x}.shape)[1]",
    "{x}.detach()",
    "{x}.contiguous()",
    "{x}.to({dtype})",
]
RESULTS = [
    "{x} + {y}",
    "{x} * {y}",
    "{x} - {c}",
    "{c} * {x}",
    "{x} / 4",
    "{x} // 3",
    "{x} % 3",
    "{x} > {y}",
    "{x} == {c}",
    "{x} + {y}.sum()",
    "{x} + {x}.shape[{d}]",
    "{x}.sum({d}, keepdim=True)",
    "{x}.clone()",
    "{x} @ {y}",
    "{x}.amax({d})",
    "{x}.relu()",
    "{x}.roll({i}, {d})",
    "{x}.repeat_interleave(2, {d})",
    "{x}[..., [1, 0, 1]]",
    "torch.stack([{x}, {y}], {d})",
    "torch.nn.functional.pad({x}, ({i}, {k}))",
    "{x}.flip({d})",
    "torch.maximum({x}, {y})",
    "torch.where({x} > 0, {y}, {c})",
    "torch.cat([{x}, {y}], {d})",
]
WRITES = [
    "{x}.add_({y}.clone())",
    "{x}.mul_({c})",
    "{x}.add_({c})",
    "{x}.copy_({y}.clone())",
    "{x}.fill_({c})",
    "{x}.clamp_(min=1)",
    "{x}.masked_fill_({y} > 0, {c})",
    "{x}[{i}] = {c}",
    "{x}[..., {i}] += 1",
    "{x}[{x} > 1] = {c}",
    "{x}[[0, 1]] = {y}.sum()",
    "{x}.transpose_({d}, {e})",
    "{x}.unsqueeze_({d})",
    "torch.add({x}.clone(), {c}, out={x})",
]


def inputs(seed, rows):
    generator, dtypes = (
        torch.Generator().manual_seed(seed),
        random.Random(seed).choices(DTYPES, k=3),
    )
    shapes = [(rows, 4), (3, rows, 4), (4,)]
    return tuple(
        torch.randint(-4, 5, shape, generator=generator).to(dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    )


def compiled(lines, names):
    body = "".join(f"    {line}\n" for line in lines)
    source = f"def program(a, b, c):\n{body}    return {', '.join(names)}\n"
    namespace = {"torch": torch}
    exec(source, namespace)
    return namespace["program"], source


def random_program(seed):
    """Twelve statements that eager PyTorch accepts at both sizes."""
    rng, lines, names = random.Random(seed), [], ["a", "b", "c"]
    while len(lines) < 12:
        kind = rng.choice([VIEWS, VIEWS, RESULTS, WRITES, WRITES])
        line = rng.choice(kind).format(
            x=rng.choice(names[-3:] if rng.random() < 0.6 else names),
            y=rng.choice(names),
            d=rng.randint(-2, 2),
            e=rng.randint(-2, 2),
            i=rng.randint(-2, 2),
            k=rng.randint(1, 3),
            c=rng.choice([2, -3, 0.5, True]),
            dtype=rng.choice(DTYPES),
        )
        new = [] if kind is WRITES else [f"t{len(lines)}"]
        line = " = ".join([*new, line])
        program, _ = compiled([*lines, line], names + new)
        try:
            for rows in (5, 8):
                program(*inputs(seed, rows))
        except (RuntimeError, IndexError, TypeError):
            continue
        lines.append(line)
        names += new
    return compiled(lines, names)


@pytest.mark.parametrize("seed", range(60))
def test_at_the_example_size(seed):
    program, source = random_program(seed)
    print(source)
    check(program, *inputs(seed, 5))


@pytest.mark.parametrize("seed", range(100, 140))
def test_at_a_second_size(seed):
    program, source = random_program(seed)
    print(source)
    shapes = ({0: "rows"}, {1: "rows"}, None)
    check(program, *inputs(seed, 5), also=[inputs(seed, 8)], dynamic_shapes=shapes)
