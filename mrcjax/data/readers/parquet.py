"""Parquet, a batch at a time."""

import io
from collections.abc import Iterator

from mrcjax.data import limits
from mrcjax.data.readers.content import Content
from mrcjax.data.readers.documents import read_record
from mrcjax.data.rows import Row, Skipped
from mrcjax.errors import InputError

PARQUET_MARK = b"PAR1"


def read_parquet(content: Content) -> Iterator[Row | Skipped]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with content.binary() as file:
        try:
            # Parquet is read from its end, and gzip cannot jump there.
            is_gzipped = hasattr(file, "fileobj")
            table = pq.ParquetFile(io.BytesIO(b"".join(content.chunks())) if is_gzipped else file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            limits.check_file_size(sum(group.total_byte_size for group in groups), content.name)
            batches = table.iter_batches(batch_size=256, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                record.pop("__index_level_0__", None)
                yield from read_record(record, f"{content.name}, row {number}")
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{content.name} is a damaged Parquet file ({error}). Fetch it again."
            ) from None
