"""The bytes that a token moves in one later layer of BERT-base, in bfloat16, beside version 0.1's.

python -m benchmarks.traffic

It is a count over the programs as `jax.export` lowers them for a TPU, and needs none. A product,
a kernel, a reduction or a transposition reads its operands and writes its results; a gather or a
scatter reads and writes the rows that it moves; elementwise work is taken as fused, and free.
What does not grow with the batch, such as the weights, is left out.
"""

import collections
import json
import math
from collections.abc import Iterator
from typing import Any

from jax.extend.mlir import ir
from jax.interpreters import mlir

from benchmarks.released import CHECKOUT, release, run_in

_WINDOWS, _LENGTH = 32, 256
_PRELUDE = """
import json, sys
import jax, numpy as np
from mrcjax.models.pretrained import sized_encoder

count, length = map(int, sys.argv[1:])
network = sized_encoder("base", 12, 768, 12, "bfloat16").network
shape, tokens = jax.ShapeDtypeStruct, count * length

def lowered(program, *arguments):
    return jax.export.export(program, platforms=["tpu"])(*arguments).mlir_module()
"""
_NOW = """
from mrcjax.engine.fast import padded_steps as steps
from mrcjax.engine.fused import splash

x, roles = shape((count, length, 768), "bfloat16"), shape((count, length), "uint8")
block = steps.Flat.of(network.stack().blocks[1])
print(json.dumps([lowered(steps.layer, block, x, roles, [], splash)]))
"""
# In this tiling each of its loops makes one turn, over the whole batch.
_BEFORE = """
from mrcjax.sweep import steps
from mrcjax.sweep.engine import Tiling
from mrcjax.sweep.packing import Rows, Segments

tiling, layer = Tiling(tokens, tokens, count, (length,)), network.layer(1)
x, qkv = shape((tokens, 768), "float32"), shape((tokens, 2304), "float32")
rows, roles = Rows(shape((tokens,), "int32"), shape((), "int32")), shape((tokens,), "uint8")
segments = Segments(*[shape((count,), "int32")] * 2, shape((2,), "int32"))
print(json.dumps([
    lowered(steps.project, qkv, layer, x, rows, tiling),
    lowered(steps.attend, x, layer, qkv, roles, segments, [], tiling),
    lowered(steps.mix, x, layer, x, rows, tiling),
    lowered(steps.feed, x, layer, rows, tiling),
]))
"""
_WHOLE = ("dot_general", "custom_call", "reduce", "transpose")


def operations(program: str) -> Iterator[tuple[str, list[int], list[int]]]:
    """Each one's name, and the bytes of its operands and results, with calls spelled out."""

    def size(value: Any) -> int:
        kind = ir.RankedTensorType(value.type)
        return math.prod(kind.shape) * max(kind.element_type.width // 8, 1)

    def inside(parent: Any) -> Iterator[tuple[str, list[int], list[int]]]:
        for each in (op for region in parent.regions for block in region for op in block):
            name = each.operation.name.removeprefix("stablehlo.")
            yield name, list(map(size, each.operands)), list(map(size, each.results))
            yield from inside(symbols[each.callee.value] if name == "func.call" else each)

    with mlir.make_ir_context():
        module = ir.Module.parse(program)
        symbols = ir.SymbolTable(module.operation)
        yield from inside(symbols["main"])


def moved(programs: list[str]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for name, operands, results in (each for program in programs for each in operations(program)):
        if name in _WHOLE:
            counts[name] += sum(operands + results)
        elif name in ("gather", "scatter"):
            counts[name] += 2 * (results[0] if name == "gather" else operands[-1])
    return counts


def main() -> None:
    print(f"KB for each token of a BERT-base layer in bfloat16, in windows of {_LENGTH}")
    for title, tree, code in (("version 0.1", release(), _BEFORE), ("now", CHECKOUT, _NOW)):
        small, large = (
            moved(json.loads(run_in(tree, _PRELUDE + code, count, _LENGTH)))
            for count in (_WINDOWS, 2 * _WINDOWS)
        )
        each = {name: count / _WINDOWS / _LENGTH / 1000 for name, count in (large - small).items()}
        parts = ", ".join(f"{name} {count:.1f}" for name, count in each.items())
        print(f"{title}: {sum(each.values()):.1f} ({parts})")


if __name__ == "__main__":
    main()
