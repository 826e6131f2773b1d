"""Compiles a job's real programs for devices that need not exist, and reads off their memory."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mrcjax.engine.base import Engine
from mrcjax.engine.means import mean_conditions, no_means
from mrcjax.engine.pool import weight_split
from mrcjax.engine.task import Task
from mrcjax.estimator.screen import Screen
from mrcjax.planning.rehearsal import Compiler, as_shapes, bytes_on_one, compile_or_refuse
from mrcjax.prompts.windows import Window
from mrcjax.runtime import devices
from mrcjax.study.jobs import JobRun
from mrcjax.study.sizes import JobSize, engine_for, typical_window
from mrcjax.training.batches import Batch
from mrcjax.training.step import Trainer

#: A language model is planned for so many tokens, unless `windows.length` is given.
_USUAL_PROMPT = 4096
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
    """Compiles the step on the longest windows, which needs the most memory."""
    config, model = size.job.config, size.start
    prompt = model.prompt(config.windows)
    buckets = devices.length_buckets(chips[0].platform, prompt.longest)
    shardings = devices.Shardings(devices.make_mesh(chips), config.loop.shard_weights)
    trainer = Trainer(model.network, config.train, config.loop, size.steps, shardings, memory)
    window, count = prompt.typical(buckets[-1]), config.train.batch_size
    batch = as_shapes(trainer.split(Batch.repeating(window, count)), shardings.batch)
    compiled = compile_or_refuse(trainer.step.lower(trainer.abstract_state, batch), "train")
    at_once = f"{trainer.microbatch(len(window))} of {count // len(chips)} windows"
    if trainer.remat(len(window)):
        at_once += ", recomputed"
    return Fit(_needed(compiled), at_once, len(buckets), _communicates(compiled))


def compile_sweeps(size: JobSize, chips: Sequence[Any], memory: int, compiler: Compiler) -> Fit:
    """`chips` are one host's. Each decodes alone, unless a language model is split over them."""
    model = size.model
    split = weight_split(model.network, size.job.config.effort, chips, memory)
    shardings = split or devices.Shardings(devices.make_mesh(chips[:1]))
    network = jax.tree.map(as_shapes, model.network, shardings.state(model.network))
    compiler.start(shardings.everywhere, sum(map(bytes_on_one, jax.tree.leaves(network))))
    tokens, lengths, held = 0, 1, 0
    for name, run in size.job.runs.items():
        engine = engine_for(size.tasks[name], run, compiler.platform, memory)
        engine.launch, compiler.held = compiler, 0
        engine.tables.means = {
            key: no_means(network, condition)
            for key, condition in mean_conditions(engine.tables).items()
        }
        windows = _full_batch(size.tasks[name], run, engine)
        every_pair = np.ones((len(windows), len(engine.conditions)), bool)
        engine.decode(network, windows, every_pair, lambda _: None)
        if run.config.sweep.budget < 1:
            _compile_screen(engine, network, windows[0], compiler)
        tokens, held = engine.tiling.tokens, max(held, compiler.held)
        if engine.tiling.padded and engine.tiling.joins_windows:
            lengths = len(engine.tiling.buckets)
    programs = compiler.programs.values()
    sizes = [each.memory_analysis() for each in programs]
    # A result that overwrites one of the engine's own buffers is counted with those.
    is_own = compiler.held > 0
    results = [each.output_size_in_bytes - is_own * each.alias_size_in_bytes for each in sizes]
    scratch = max(each.temp_size_in_bytes + new for each, new in zip(sizes, results, strict=True))
    # Beside what the running program needs, the baseline's states are kept.
    held = max(held, *results)
    return Fit(
        memory=compiler.weights + scratch + held,
        batch=f"{tokens:,} tokens",
        programs=len(programs) * lengths,
        communicates=any(map(_communicates, programs)),
    )


def _full_batch(task: Task, run: JobRun, engine: Engine) -> list[Window]:
    """Makes up enough of the longest windows to fill a batch."""
    windows, tiling = run.config.windows, engine.tiling
    length = windows.length or min(task.prompt.longest, _USUAL_PROMPT)
    count = tiling.tokens // length + 1 if tiling.joins_windows else 1
    return [typical_window(task, engine, length)] * count


def _compile_screen(engine: Engine, network: Any, window: Window, compiler: Compiler) -> None:
    screen = Screen(engine)
    if not screen.is_useful:
        return
    screen.sensitivities(engine, network, [window], lambda _: None)
    compiler.held += screen.kept_bytes(window)


def _needed(compiled: Any) -> int:
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes


def _communicates(compiled: Any) -> bool:
    return _COLLECTIVE.search(compiled.as_text()) is not None
