"""A config file is a Python file whose `get_config` returns an ml-collections config."""

import dataclasses
import pathlib
import runpy
import sys
import traceback
from collections.abc import Mapping
from typing import Any

import yaml
from ml_collections import ConfigDict

from mrcjax.config.fields import Config
from mrcjax.errors import InputError
from mrcjax.settings.sections import Unset, UnsetCount

# Users save their configs as YAML, where a default is a number like any other.
for _dumper in (yaml.Dumper, yaml.SafeDumper):
    _dumper.add_representer(Unset, _dumper.represent_float)
    _dumper.add_representer(UnsetCount, _dumper.represent_int)


def default_config() -> ConfigDict:
    """Gives every field with its default, for a config file's `get_config` to change."""
    return ConfigDict(dataclasses.asdict(Config()), type_safe=False)


def read_config_file(spec: str) -> dict[str, Any]:
    """Reads the fields of `FILE[:VARIANT]`, nested. The file may import the files beside it."""
    name, found, variant = spec.partition(".py:")
    path = pathlib.Path(f"{name}.py" if found else spec).expanduser()
    if not path.is_file():
        raise InputError(f"The config file {path} does not exist.")
    sys.path.insert(0, str(path.parent))
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(variant) if variant else get_config()
    except Exception as error:  # the user's code can raise anything
        raise InputError(_explain(path, error)) from error
    finally:
        sys.path.remove(str(path.parent))
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"{path}: get_config must return a ConfigDict, not {config!r}.")
    return _plain(config)


def _explain(path: pathlib.Path, error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    if isinstance(error, KeyError) and not lines:
        return f"{path} is not a config file: it defines no get_config()."
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{where}: {kind}{error}"


def _plain(value: Any) -> Any:
    if isinstance(value, ConfigDict | Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
