"""Runs one command, and turns how it ends into a message and an exit status."""

import errno
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from mrcjax.cli.flags import Command, parse_command
from mrcjax.errors import InputError, Stopped, printable, stop_on_sigterm

_GO_ON = "Finished work is kept: the same command goes on from there."
_USERS_FAULTS = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}


def main(words: Sequence[str] | None = None) -> NoReturn:
    status = run(sys.argv[1:] if words is None else words)
    if status == 0:
        sys.exit(0)
    # An orderly exit would wait for busy devices, and for hosts that are waiting for this one.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def run(words: Sequence[str]) -> int:
    """The exit status: 2 for a fault in what the user gave, 128 + N for signal N."""
    try:
        _run(parse_command(words))
    except InputError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt as stop:
        number = stop.signal_number if isinstance(stop, Stopped) else signal.SIGINT
        return _fail(f"Stopped. {_GO_ON}", 128 + number)
    except OSError as error:
        if error.errno in _USERS_FAULTS:
            return _fail(f"{error.filename}: {error.strerror}.", 2)
        return _fail(f"{error}. {_GO_ON}", 1)
    except Exception:
        sys.stderr.write(printable(traceback.format_exc(), keep="\n"))
        return 1
    return 0


def _run(command: Command) -> None:
    # Imported late, so that `--help` is quick.
    from mrcjax.cli import verbs
    from mrcjax.cli.terminal import Terminal

    stop_on_sigterm()
    with Terminal() as terminal:
        verbs.run(command, terminal)


def _fail(message: str, status: int) -> int:
    print("mrcjax:", printable(message, keep="\n"), file=sys.stderr)
    return status
