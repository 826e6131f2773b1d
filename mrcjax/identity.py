"""What tells one job from another."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any


def digest(value: Any) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def flatten(**sections: Any) -> dict[str, Any]:
    """Values by name, with the fields of settings as `section.field`."""
    flat: dict[str, Any] = {}
    for name, value in sections.items():
        if dataclasses.is_dataclass(value):
            flat |= {f"{name}.{field}": each for field, each in vars(value).items()}
        else:
            flat[name] = value
    return flat


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """How a job differs from the one that a folder holds, in words. Empty if it does not."""
    wanted = json.loads(json.dumps(wanted))
    return "; ".join(
        f"{key} is {stored.get(key)} there and {value} here"
        for key, value in wanted.items()
        if stored.get(key) != value
    )
