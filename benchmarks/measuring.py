"""Clocks, memory, and the machine that they are read on."""

import contextlib
import dataclasses
import multiprocessing
import os
import pathlib
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax


@dataclasses.dataclass
class Clock:
    seconds: float = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


def seconds(work: Callable[[], Any]) -> float:
    clock = Clock()
    with clock.running():
        work()
    return clock.seconds


def compile_clock() -> Clock:
    """Adds up JAX's lowering and compiling from now on."""
    clock = Clock()

    def note(event: str, duration: float, **_: Any) -> None:
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            clock.seconds += duration

    jax.monitoring.register_event_duration_secs_listener(note)
    return clock


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the process's peak memory in GB (Linux only)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, arguments).result()


def _with_peak(work: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, float]:
    result = work(*arguments)
    return result, int(_field("/proc/self/status", "VmHWM").split()[0]) * 1024 / 1e9


def machine() -> str:
    if jax.default_backend() != "cpu":
        return jax.devices()[0].device_kind
    return f"{os.cpu_count()} cores of {_field('/proc/cpuinfo', 'model name') or 'a CPU'}"


def _field(file: str, name: str) -> str:
    path = pathlib.Path(file)
    found = path.exists() and re.search(rf"{name}\s*:\s*(.*)", path.read_text())
    return found[1] if found else ""
