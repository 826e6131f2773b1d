"""A folder as a dictionary, to show that nothing in it has changed."""

import pathlib


def contents(folder):
    files = (path for path in pathlib.Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
