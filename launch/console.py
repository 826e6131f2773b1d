"""Messages for the person who launched the job."""

import contextlib
import os
import sys

from mrcjax.errors import printable


def relay(text: str) -> None:
    """Writes to standard error and never fails: a closed terminal must not stop the clean-up."""
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), text.encode(errors="replace"))


def say(message: str) -> None:
    relay(printable(f"launch: {message}\n", keep="\n"))
