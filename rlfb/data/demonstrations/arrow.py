"""Arrow and Parquet tables as NumPy arrays, for imitation's and Minari's folders."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rlfb.data.demonstrations.recording import Allowance


def batches(path: Path, wanted: set[str], allowance: Allowance, is_stream: bool = False) -> Iterator[pa.RecordBatch]:
    """Those of the wanted columns that the file has."""
    if path.suffix == ".parquet":
        with pq.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            columns = [group.column(i) for group in groups for i in range(group.num_columns)]
            # Encodings can pack many values into a few bytes, so count the values too.
            allowance.spend(sum(max(column.num_values, column.total_uncompressed_size) for column in columns))
            rows = 64 if is_stream else 2**16  # imitation has a row for each episode
            yield from file.iter_batches(rows, columns=sorted(wanted & set(file.schema_arrow.names)), use_threads=False)
        return
    with pa.OSFile(str(path)) as source:
        reader = pa.ipc.open_stream(source) if is_stream else pa.ipc.open_file(source)
        for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            batch = batch.select(sorted(wanted & set(batch.schema.names)))
            batch.validate(full=True)  # Arrow trusts a file's offsets otherwise
            yield batch


def to_array(values: pa.Array) -> np.ndarray:
    """Nested lists of equal lengths become axes."""
    shape = [len(values)]
    values = getattr(values, "storage", values)
    while not values.null_count and hasattr(values, "value_lengths"):
        lengths = values.value_lengths().to_numpy()
        if (lengths != lengths[:1]).any():
            raise ValueError("its rows differ in length")
        shape.append(int(lengths[0]) if len(lengths) else 0)
        values = values.flatten()
    if values.null_count:
        raise ValueError("it has missing values")
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def from_array(array: np.ndarray) -> pa.Array:
    values = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        values = pa.LargeListArray.from_arrays(np.arange(0, len(values) + 1, size), values)
    return values
