"""What `mrcjax check` tries."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from mrcjax import devices
from mrcjax.check.made_up import BERT_BASE, Size, random_model, random_task
from mrcjax.engine.pool import DevicePool
from mrcjax.models.arithmetic import PRECISIONS, product
from mrcjax.models.model import Model
from mrcjax.models.network import PLAIN
from mrcjax.progress import Progress, Update, silent
from mrcjax.prompts.windows import pad
from mrcjax.provenance import describe_software
from mrcjax.settings import Effort, Loop, Recipe
from mrcjax.training.batches import Batch
from mrcjax.training.step import Trainer, window_loss
from mrcjax.zones.sweeps import list_conditions

#: Its heads are as wide as the fused kernels want.
_SMALL = 3, 128, 2
_CONDITIONS = [
    {"zone": "p2q", "layers": [0], "heads": [1]},
    {"zone": "p2", "layers": [1], "heads": [0]},
    {"zone": "q2p", "layers": [0]},
    {"zone": "head", "layers": [2]},
    {"zone": "p2q"},
    {"zone": "p2", "top_k": 10},
]
#: The most by which a score or a loss may depart from the definition's in float32.
_TOLERANCES = {"float32": 2e-3, "bfloat16": 0.15}
_LENGTH, _TRAINING_STEPS = 192, 6


@dataclasses.dataclass(frozen=True)
class _Load:
    """What is timed, for each device: enough to fill it for some seconds."""

    size: Size
    precision: str
    swept: int
    trained: int
    product: int


_CPU = _Load((6, 384, 6), "float32", swept=2, trained=4, product=2048)
_ACCELERATOR = _Load(BERT_BASE, "bfloat16", swept=40, trained=32, product=8192)


def check_devices(progress: Progress = silent) -> dict[str, Any]:
    """Tests the fast engine and a training step on the devices at hand, and times them.

    It needs no network. `ok` says whether every one of the `tests` passed on every host.
    """
    load = _CPU if jax.default_backend() == "cpu" else _ACCELERATOR
    done = iter(range(5))

    def announce(detail: str) -> None:
        progress(Update("Checking", count := next(done), 4, detail, is_first=not count))

    announce("the fast engine against the dense one")
    expected = _scores(random_model(_SMALL, "float32"), "dense")
    tests = {
        f"fast engine, {each}": _test(_scores(random_model(_SMALL, each), "fast"), expected, each)
        for each in PRECISIONS
    }
    announce("a matrix product")
    rate, model = (
        product_rate(load.precision, load.product),
        random_model(load.size, load.precision),
    )
    announce("a grid")
    sweeping, is_fused = _time_grid(model, load.swept)
    announce("a training step")
    training, tests[f"training step, {load.precision}"] = _train(model, load.trained)
    announce("")
    speeds = {"matrix product": rate, "grid": sweeping, "training step": training}
    return {
        "ok": bool(devices.gather_from_hosts(all(each["ok"] for each in tests.values())).all()),
        "tests": tests,
        "fused_attention": is_fused,
        "timed": dict(
            zip(("layers", "width", "heads"), load.size, strict=True), precision=load.precision
        ),
        "speeds": {
            name: {"tflops": round(flops / 1e12, 3), "share": round(flops / rate, 3)}
            for name, flops in speeds.items()
        },
        **describe_software(),
    }


def product_rate(precision: str, size: int) -> float:
    """One device's FLOP/s on a product of two square matrices of random numbers."""
    matrix = jax.random.normal(jax.random.key(0), (size, size), precision)
    multiply = jax.jit(lambda a, b: product("ti,io->to", a, b, precision, precision))

    def several() -> None:
        jax.block_until_ready([multiply(matrix, matrix) for _ in range(4)])

    return 4 * 2 * size**3 / statistics.median(_seconds(several) for _ in range(7))


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _test(found: Any, expected: Any, precision: str) -> dict[str, Any]:
    """NaN fails."""
    error, most = float(np.abs(found - expected).max()), _TOLERANCES[precision]
    return {"ok": error <= most, "error": float(f"{error:.2g}"), "tolerance": most}


def _scores(model: Model, engine: Any) -> Float[np.ndarray, "2 pair"]:
    """Every device gets some of the windows."""
    task, windows = random_task(model, [128, 117, 99] * jax.local_device_count())
    conditions = list_conditions(_CONDITIONS, model.anatomy)
    with DevicePool(task, conditions, Effort(engine=engine, batch_tokens=2048)) as pool:
        every_pair = np.ones((len(windows), len(conditions)), bool)
        rows = pool.rows([[each] for each in windows], every_pair, lambda _: None)
    return np.array([rows["score"], rows["gold_logprob"]])


def _time_grid(model: Model, count: int) -> tuple[float, bool]:
    """The arithmetic that it needs, in a second on each device; and whether attention was fused."""
    task, windows = random_task(model, [_LENGTH] * count * jax.local_device_count())
    conditions = list_conditions("grid", model.anatomy)
    every_pair = np.ones((len(windows), len(conditions)), bool)
    with DevicePool(task, conditions, Effort()) as pool:

        def sweep() -> None:
            pool.rows([[each] for each in windows], every_pair, lambda _: None)

        sweep()  # compiles
        return count * pool.engine.flops(windows[0]).sum() / _seconds(sweep), bool(
            pool.engine.kernel
        )


def _train(model: Model, count: int) -> tuple[float, dict[str, Any]]:
    """Steps on one batch, over all hosts. The first must have the plain loss, the last less."""
    size, network = count * jax.device_count(), model.network
    (window,), shares = random_task(model, [_LENGTH])[1], np.full(size, 1 / size, np.float32)
    own: Any = window.ids, window.roles, network.readout.label(window)
    ids, roles, labels = (pad([each] * size, len(each)) for each in own)
    batch = Batch(ids, roles, labels, shares, np.zeros(size, np.uint32))
    recipe = Recipe(batch_size=size, learning_rate=1e-5, warmup=0.0, dropout=False)
    shardings = devices.Shardings(devices.make_mesh())
    trainer = Trainer(network, recipe, Loop(), _TRAINING_STEPS, shardings, devices.device_memory())
    state, placed, losses, times = trainer.new_state(network), trainer.place(batch), [], []
    for _ in range(_TRAINING_STEPS):
        start = time.perf_counter()
        state, figures = trainer.step(state, placed)
        losses.append(float(figures["loss"]))
        times.append(time.perf_counter() - start)
    plain = jax.jit(lambda network, window: window_loss(network, window, False, PLAIN, None))
    test = _test(
        losses[0], plain(network, jax.tree.map(lambda each: each[0], batch)), network.precision
    )
    # The backward pass takes twice the forward one.
    speed = 3 * count * network.flops(_LENGTH) / statistics.median(times)
    return speed, test | {"ok": test["ok"] and losses[-1] < losses[0]}
