"""Tables as the files that a page hands over. Its script only picks lines, and writes none."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

from mrcjax.pages import latex
from mrcjax.pages.spreadsheet import to_csv, to_frame
from mrcjax.pages.tables import Table


def packed_tables(tables: Mapping[str, Table], others: Mapping[str, str] | None = None) -> str:
    """Packs each file's parts as compressed JSON. Its rows stand in the order of the lines."""
    files: dict[str, Any] = {name: {"head": e, "rows": []} for name, e in (others or {}).items()}
    for name, table in tables.items():
        frame = to_frame(table)
        head = to_csv(frame[:0])
        rows = to_csv(frame).removeprefix(head).split("\n")[:-1]
        if len(rows) != len(frame):  # a cell holds a line break
            rows = [to_csv(frame[at : at + 1]).removeprefix(head)[:-1] for at in range(len(frame))]
        files[f"{name}.csv"] = {"head": head, "rows": [f"{row}\n" for row in rows]}
        files[f"{name}.tex"] = latex.parts_of(table)._asdict()
    packed = {"files": files, "escapes": latex.ESCAPES, "slots": latex.SLOTS}
    return base64.b64encode(zlib.compress(json.dumps(packed).encode())).decode()
