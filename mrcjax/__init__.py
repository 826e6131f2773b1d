"""Find out which attention a reading-comprehension model needs.

The names below and those of `mrcjax.analysis` are the public API. Each is imported on first
use, so that `mrcjax --help` does not wait for JAX.
"""

import importlib
from typing import Any

__version__ = "0.2.0"
_PUBLIC = {
    "Attribution": "pages.attribution.attribution",
    "BiDAF": "settings.sections",
    "Confirmed": "jobs.confirming",
    "Dataset": "data.examples",
    "Decoding": "settings.sections",
    "Effort": "settings.sections",
    "Example": "data.examples",
    "Explanation": "pages.explain.explanation",
    "Hosts": "settings.sections",
    "InputError": "errors",
    "Loop": "settings.sections",
    "Model": "models.model",
    "Pruned": "jobs.pruning",
    "Pruning": "settings.sections",
    "Recipe": "settings.sections",
    "Role": "prompts.windows",
    "Sweep": "jobs.sweeping",
    "Window": "prompts.windows",
    "Windowing": "settings.sections",
    "attribute": "jobs.attributing",
    "check_devices": "check.trials",
    "confirm": "jobs.confirming",
    "default_config": "config.config_file",
    "evaluate": "jobs.sweeping",
    "explain": "jobs.explaining",
    "figure": "pages.figures",
    "fine_tune": "jobs.fine_tuning",
    "join_hosts": "runtime.devices",
    "load_data": "data.load",
    "load_model": "models.loading",
    "open_run": "store.run",
    "prune_heads": "jobs.pruning",
    "run_sweep": "jobs.sweeping",
    "score_rules": "zones.masks",
    "write_report": "pages.report.page",
    "zone_mask": "zones.masks",
}
__all__ = [*_PUBLIC, "analysis"]


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return importlib.import_module("mrcjax.analysis")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'mrcjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mrcjax.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
