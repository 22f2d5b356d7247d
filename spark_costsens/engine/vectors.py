"""Between Spark ML's vectors and plain arrays."""

from pyspark.ml import functions as ml_functions
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import types as T


def to_array(value: Column, data_type: T.DataType, element: str = "double") -> Column:
    """A dense array from a Vector or an array. What a sparse vector leaves out is 0, never missing."""
    if isinstance(data_type, VectorUDT):
        return ml_functions.vector_to_array(value, "float32" if element == "float" else "float64")
    return value.cast(f"array<{element}>")


def to_vector(array: Column) -> Column:
    return ml_functions.array_to_vector(array)
