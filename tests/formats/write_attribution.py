"""Writes an attribution, as in `v3`: `python -m tests.formats.write_attribution FOLDER`."""

import pathlib
import sys

import mrcjax
from tests.formats.write_language_runs import PROMPT, records
from tests.formats.write_run import FIRST


def attribute_things(out, limit):
    options = {"prompt": PROMPT, "decoding": mrcjax.Decoding(max_answer_length=5), "limit": limit}
    options["candidates"] = 3
    return mrcjax.attribute(FIRST.with_name("v2") / "talker", records(), **options, out=out)


if __name__ == "__main__":
    (attribute_things(pathlib.Path(sys.argv[1], "attribution"), 2).folder / "report.html").unlink()
