"""A file or a folder → rows, by the reader that its content calls for."""

import logging
from collections.abc import Iterator, Mapping

from etils import epath

from mrcjax.data.readers.cloze import looks_like_cloze, read_cloze
from mrcjax.data.readers.content import Content
from mrcjax.data.readers.delimited import read_delimited
from mrcjax.data.readers.json_text import looks_like_json, read_json_rows
from mrcjax.data.readers.parquet import PARQUET_MARK, read_parquet
from mrcjax.data.rows import Row, Skipped
from mrcjax.errors import InputError
from mrcjax.files import list_folder

_log = logging.getLogger(__name__)
#: In a folder, these tell the data from a README or a licence.
_ENDINGS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".question")


def read_path(path: epath.Path, named: Mapping[str, str]) -> Iterator[Row | Skipped]:
    for file in _files_in(path) if _is_folder(path) else [path]:
        yield from _read_file(Content(file), named)


def _is_folder(path: epath.Path) -> bool:
    try:
        return path.is_dir()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def _files_in(folder: epath.Path) -> list[epath.Path]:
    # Names that begin so belong to editors, Excel and Spark.
    entries = sorted(
        each for each in list_folder(folder) if not each.name.startswith((".", "~$", "_"))
    )
    files = [each for each in entries if _has_data_ending(each)]
    others = [each.name for each in entries if not _has_data_ending(each)]
    listing = ", ".join(others[:10]) + (", …" if len(others) > 10 else "")
    if not files:
        raise InputError(
            f"{folder} holds {f'only {listing}' if others else 'nothing'}. Give a file, or a "
            f"folder with files that end in {', '.join(_ENDINGS)}."
        )
    if others:
        _log.warning("Not read in %s: %s.", folder, listing)
    return files


def _has_data_ending(path: epath.Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_ENDINGS)


def _read_file(content: Content, named: Mapping[str, str]) -> Iterator[Row | Skipped]:
    if content.head.startswith(PARQUET_MARK):
        return read_parquet(content)
    with content.text() as file:
        start = file.read(1 << 16)
    if looks_like_cloze(content.name, start):
        return read_cloze(content)
    if not start.strip():
        raise InputError(f"{content.name} is empty. Export the data again.")
    return read_json_rows(content) if looks_like_json(start) else read_delimited(content, named)
