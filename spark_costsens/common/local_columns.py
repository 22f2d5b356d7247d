"""Reading the columns of a pandas DataFrame as Spark would read the same table. NaN counts as null."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_costsens.common.arrays import Array
from spark_costsens.common.errors import CostSensError
from spark_costsens.common.local_row import Row
from spark_costsens.common.messages import column_hint


def names_like(rows: pd.DataFrame, name: str) -> list[Any]:
    """In any letter case, as Spark has it."""
    if isinstance(rows, Row):
        return [name] if name in rows else []
    return [existing for existing in rows.columns if str(existing).lower() == name.lower()]


def find_series(rows: pd.DataFrame, name: str, argument: str) -> pd.Series:
    if isinstance(rows, Row):
        return pd.Series([rows.value(name, argument)], name=name)
    matches, known = names_like(rows, name), list(map(str, rows.columns))
    if not matches:
        hint = column_hint(name, known)
        raise CostSensError(f"{argument}: the table has no column {name!r}.{hint}")
    if len(matches) > 1:
        raise CostSensError(f"{argument}: the table has {len(matches)} columns called {name!r}. Drop the others.")
    return rows[matches[0]]


def plain_column(rows: pd.DataFrame, name: str, argument: str, kinds: tuple[str, ...]) -> pa.Array:
    """Longs, doubles, decimals, booleans or strings, as `kinds` allow; or nulls alone, which have no type."""
    series = find_series(rows, name, argument)
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise CostSensError(f"{argument}: column {name!r} mixes values of several types. Cast it to one.") from None
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if values.null_count == len(values):
        return pa.nulls(len(values))
    readings = (
        (pa.types.is_integer, "number", pa.int64()),
        (pa.types.is_floating, "number", pa.float64()),
        (pa.types.is_decimal, "number", values.type),
        (pa.types.is_boolean, "boolean", values.type),
        (pa.types.is_string, "string", values.type),
        (pa.types.is_large_string, "string", pa.string()),
    )
    for matches, kind, read_as in readings:
        if matches(values.type) and kind in kinds:
            return values.cast(read_as)
    raise CostSensError(
        f"{argument}: column {name!r} must hold a {' or a '.join(kinds)}, but its type is {values.type}. Cast it first."
    )


def doubles(values: pa.Array) -> Array:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def require_finite(values: Array, rows: pd.DataFrame, subject: str, advice: str = "Fix or filter such rows.") -> Array:
    for place in (~np.isfinite(values)).nonzero()[0][:1]:
        found = "null" if np.isnan(values[place]) else values[place]
        where = "this row" if isinstance(rows, Row) else f"the row with index {rows.index[place]}"
        raise CostSensError(f"{subject} is {found} in {where}. {advice}")
    return values


def vector_column(rows: pd.DataFrame, name: str, width: int) -> pa.Array:
    """From lists, arrays or Spark's vectors."""
    vectors = [row.toArray() if hasattr(row, "toArray") else row for row in find_series(rows, name, "featuresCol")]
    try:
        matrix = np.array(vectors, dtype=np.float32)
    except (TypeError, ValueError):
        matrix = np.empty(0, dtype=np.float32)
    if matrix.shape != (len(rows), width):
        raise CostSensError(f"featuresCol: column {name!r} must hold a vector of {width} numbers in every row.")
    return pa.ListArray.from_arrays(np.arange(0, matrix.size + 1, width, dtype=np.int32), matrix.ravel())
