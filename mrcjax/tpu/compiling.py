"""Compiles a job's real programs for devices that need not exist, and reads off their memory."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mrcjax import devices
from mrcjax.engine.base import Launcher, is_out_of_memory
from mrcjax.errors import InputError
from mrcjax.prompts.windows import pad
from mrcjax.study.sizes import JobSize, engine_for
from mrcjax.training.batches import Batch
from mrcjax.training.step import Trainer

_COLLECTIVE = re.compile(r"all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute")


@dataclasses.dataclass(frozen=True)
class Fit:
    #: On each device, by the compiler's count.
    memory: int
    #: What one device takes at once.
    batch: str
    programs: int
    communicates: bool


def compile_training(size: JobSize, chips: Sequence[Any], memory: int) -> Fit:
    """The step on the longest windows, which is the one that needs the most memory."""
    config, model = size.job.config, size.model
    prompt = model.prompt(config.windows)
    buckets = devices.length_buckets(chips[0].platform, prompt.longest)
    shardings = devices.Shardings(devices.make_mesh(chips), config.loop.shard_weights)
    trainer = Trainer(model.network, config.train, config.loop, size.steps, shardings, memory)
    window, count = prompt.typical(buckets[-1]), config.train.batch_size
    batch = Batch(
        pad([window.ids], len(window), count),
        pad([window.roles], len(window), count),
        np.tile(np.asarray(model.network.readout.label(window)), (count, 1)),
        np.zeros(count, np.float32),
        np.zeros(count, np.uint32),
    )
    batch = _abstract(trainer.split(batch), shardings.batch)
    compiled = _compile(trainer.step.lower(trainer.abstract_state, batch), "training step")
    at_once = f"{trainer.microbatch(len(window))} of {count // len(chips)} windows"
    at_once += ", recomputed" * trainer.remat(len(window))
    return Fit(_needed(compiled), at_once, len(buckets), _communicates(compiled))


def compile_sweeps(size: JobSize, chip: Any, compiled: dict[Any, Any]) -> Fit:
    """Each device decodes alone, so one stands for all. `compiled` is kept between calls."""
    model, compiler, tokens = size.model, _Compiler(chip, compiled), 0
    for run in size.job.runs.values():
        engine = engine_for(model, run, chip.platform)
        engine.launch, tokens = compiler, engine.tiling.tokens
        compiler.held = 0
        prompt = model.prompt(run.config.windows)
        windows = [prompt.typical(prompt.longest)] * (engine.tiling.tokens // prompt.longest + 1)
        every_pair = np.ones((len(windows), len(engine.conditions)), bool)
        engine.decode(model.network, windows, every_pair, lambda _: None)
        lengths = len(engine.tiling.buckets) if engine.tiling.padded else 1
    programs = compiler.programs.values()
    weights = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(model.network))
    sizes = [each.memory_analysis() for each in programs]
    scratch = max(each.temp_size_in_bytes + each.output_size_in_bytes for each in sizes)
    # Beside what the running program needs, the baseline's states are kept.
    memory = weights + scratch + (compiler.held or max(each.output_size_in_bytes for each in sizes))
    return Fit(
        memory, f"{tokens:,} tokens", len(programs) * lengths, any(map(_communicates, programs))
    )


class _Compiler(Launcher):
    """Goes through an engine's motions: compiles each new program, and returns zeros."""

    def __init__(self, chip: Any, compiled: dict[Any, Any]) -> None:
        self._compiled = compiled
        self._sharding = devices.Shardings(devices.make_mesh([chip])).everywhere
        self.programs: dict[Any, Any] = {}
        self.held = 0

    def __call__(self, program: Any, *arguments: Any) -> Any:
        shapes = _abstract(arguments, self._sharding)
        leaves, structure = jax.tree.flatten(shapes)
        key = program, structure, tuple(leaves)
        if key not in self._compiled:
            self._compiled[key] = _compile(program.lower(*shapes), "sweep")
        self.programs[key] = self._compiled[key]
        results = self.programs[key].out_info
        return jax.tree.map(
            lambda each: np.broadcast_to(np.zeros((), each.dtype), each.shape), results
        )

    def zeros(self, shape: tuple[int, ...], device: Any, dtype: str = "float32") -> Any:
        array = np.broadcast_to(np.zeros((), dtype), shape)
        self.held += array.nbytes
        return array

    def keep_pace(self, result: Any) -> None:
        pass


def _abstract(tree: Any, sharding: Any) -> Any:
    def shape_of(leaf: Any) -> Any:
        if not hasattr(leaf, "dtype"):
            return leaf
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(leaf.shape, dtype, sharding=sharding)

    return jax.tree.map(shape_of, tree)


def _compile(lowered: Any, noun: str) -> Any:
    try:
        return lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"The {noun} does not fit this slice. Try --config.loop.shard_weights, a smaller "
            f"loop.microbatch or effort.batch_tokens. The compiler: {str(error).splitlines()[0]}"
        ) from error


def _needed(compiled: Any) -> int:
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes


def _communicates(compiled: Any) -> bool:
    return _COLLECTIVE.search(compiled.as_text()) is not None
