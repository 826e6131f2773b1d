"""The two ways a job ends early: a fault in what the user gave, or a signal."""

import difflib
import signal
from collections.abc import Collection, Iterable
from typing import NoReturn


class InputError(ValueError):
    """Says what is wrong, where, and what to do. The command line shows it with no traceback."""


class Stopped(KeyboardInterrupt):
    """A signal ended the job. Its finished work is kept."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


def stop_on_sigterm() -> None:
    def stop(number: int, _: object) -> NoReturn:
        raise Stopped(number)

    signal.signal(signal.SIGTERM, stop)


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is none of `known`, with the nearest one."""
    known = list(map(str, known))
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Known: {', '.join(known)}." if len(known) <= 20 or not nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


def check_choice(kind: str, name: object, known: Collection[str]) -> None:
    if name not in known:
        raise unknown(kind, name, known)
