"""Finding and checking the user's columns, before any Spark job starts."""

from collections.abc import Sequence

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_costsens.common import checks
from spark_costsens.common.errors import CostSensError
from spark_costsens.common.messages import column_hint
from spark_costsens.spark.guards import guarded, is_finite

# The kinds of column that hold one value in a row, by which rows can be grouped.
SCALAR_KINDS = ("string", "number", "boolean", "time")


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots, spaces or backticks it has."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def temporary(name: str) -> str:
    """A name for a working column beside the user's."""
    return f"_costsens_{name}"


def kind_of(data_type: T.DataType) -> str:
    if isinstance(data_type, T.NumericType):
        return "number"
    if isinstance(data_type, T.StringType | T.VarcharType | T.CharType):
        return "string"
    if isinstance(data_type, T.BooleanType):
        return "boolean"
    if isinstance(data_type, T.TimestampType | T.TimestampNTZType | T.DateType):
        return "time"
    is_array = isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, T.NumericType)
    return "vector" if is_array or isinstance(data_type, VectorUDT) else data_type.typeName()


def has_column(df: DataFrame, name: str) -> bool:
    return name.lower() in (existing.lower() for existing in df.columns)


def require_spark_table(df: object) -> None:
    if not hasattr(df, "sparkSession"):
        raise CostSensError(f"Expected a Spark DataFrame, but got a {type(df).__name__}. Use spark.createDataFrame.")


def find_field(df: DataFrame, name: str, argument: str, kinds: Sequence[str] = (), advice: str = "") -> T.StructField:
    """The one column called `name`, in any letter case as Spark has it, and of one of `kinds` if they are given."""
    checks.checked(argument, name, checks.column_name)
    require_spark_table(df)
    matches = [field for field in df.schema.fields if field.name.lower() == name.lower()]
    if not matches:
        hint = column_hint(name, df.columns)
        raise CostSensError(f"{argument}: the table has no column {name!r}.{hint} {advice}".strip())
    if len(matches) > 1:
        raise CostSensError(
            f"{argument}: the table has {len(matches)} columns called {name!r}. Rename or drop the others."
        )
    if kinds and kind_of(matches[0].dataType) not in kinds:
        raise CostSensError(
            f"{argument}: column {name!r} must hold a {' or a '.join(kinds)}, "
            f"but its type is {matches[0].dataType.simpleString()}. Cast it first."
        )
    return matches[0]


def has_value(field: T.StructField) -> Column:
    """Whether the column is neither null nor NaN."""
    value, may_be_nan = column(field.name), isinstance(field.dataType, T.FloatType | T.DoubleType)
    return value.isNotNull() & ~F.isnan(value) if may_be_nan else value.isNotNull()


def score_column(df: DataFrame, name: str, argument: str = "scoreCol") -> Column:
    """The column as a double, with a guard that fails the job on a value that is not finite."""
    value = column(find_field(df, name, argument, ["number"]).name).cast("double")
    return guarded(value, is_finite(value), f"{argument}: column {name!r} holds ", value, ". Fix or filter such rows.")


def with_columns(df: DataFrame, columns: dict[str, Column]) -> DataFrame:
    """`withColumns` for what may be no column at all, which Spark Connect refuses."""
    return df.withColumns(columns) if columns else df


def without_working_columns(df: DataFrame) -> DataFrame:
    return df.drop(*(name for name in df.columns if name.startswith(temporary(""))))
