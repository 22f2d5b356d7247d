"""Finding and checking the user's columns, before any Spark job starts."""

from collections.abc import Sequence
from typing import Any

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_costsens.core.messages import did_you_mean, listing
from spark_costsens.engine import checks
from spark_costsens.engine.errors import guarded, is_finite

_MARKS = "spark_costsens"
# Set on a column of weights that already hold the costs.
COST_WEIGHTS = "cost_weights"
# Set on the label of rows that were resampled, and so no longer have the real class mix.
RESAMPLED = "resampled"
# Set on probabilities that were calibrated without costs, and so are ordered by label as a stock model's are.
BY_LABEL = "by_label"
# Set on our prediction: the actions that it counts.
ACTIONS = "actions"
# Set on our prediction: the action that is right for each class, with a positive class last. Empty if there is none.
ANSWERS = "answers"
# Set on our columns for two classes: the class that a higher score, or a vector's second value, stands for.
STANDS_FOR = "stands_for"
# Set on a score that is no probability, since the costs entered its training.
HOLDS_COSTS = "holds_costs"
RESAMPLER_ADVICE = (
    "A CostRatioResampler in a Pipeline runs again at scoring: to resample in training alone, "
    "use RescaledClassifier(sampling=...)."
)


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
        raise ValueError(f"Expected a Spark DataFrame, but got a {type(df).__name__}. Use spark.createDataFrame.")


def find_field(df: DataFrame, name: str, argument: str, kinds: Sequence[str] = (), advice: str = "") -> T.StructField:
    """The one column called `name`, in any letter case as Spark has it, and of one of `kinds` if they are given."""
    checks.checked(argument, name, checks.column_name)
    require_spark_table(df)
    matches = [field for field in df.schema.fields if field.name.lower() == name.lower()]
    if not matches:
        hint = did_you_mean(name, df.columns) or f" Its columns are {listing(df.columns)}."
        raise ValueError(f"{argument}: the table has no column {name!r}.{hint} {advice}".strip())
    if len(matches) > 1:
        raise ValueError(
            f"{argument}: the table has {len(matches)} columns called {name!r}. Rename or drop the others."
        )
    if kinds and kind_of(matches[0].dataType) not in kinds:
        raise ValueError(
            f"{argument}: column {name!r} must hold a {' or a '.join(kinds)}, "
            f"but its type is {matches[0].dataType.simpleString()}. Cast it first."
        )
    return matches[0]


def has_value(field: T.StructField) -> Column:
    """Neither null nor NaN."""
    value, may_be_nan = column(field.name), isinstance(field.dataType, T.FloatType | T.DoubleType)
    return value.isNotNull() & ~F.isnan(value) if may_be_nan else value.isNotNull()


def score_column(df: DataFrame, name: str, argument: str = "scoreCol") -> Column:
    """A double that is checked to be finite."""
    value = column(find_field(df, name, argument, ["number"]).name).cast("double")
    return guarded(value, is_finite(value), f"{argument}: column {name!r} holds ", value, ". Fix or filter such rows.")


def weight_column(df: DataFrame, name: str | None) -> Column:
    """Each row's weight, checked to be finite and not negative; 1 without a `name`."""
    if name is None:
        return F.lit(1.0)
    field = find_field(df, name, "weightCol", ["number"])
    if has_mark(field, COST_WEIGHTS):
        raise ValueError(
            f"weightCol: column {name!r} comes from CostWeighter, so it already holds the costs, and this step would "
            "count them twice. Leave out weightCol, or give those weights to a stock classifier instead."
        )
    value = column(field.name).cast("double")
    message = (f"weightCol: column {name!r} holds ", value, ", but a weight must be a finite number, 0 or more.")
    return guarded(value, is_finite(value) & (value >= 0), *message)


def marked(metadata: dict[str, Any], mark: str, value: Any = True) -> dict[str, Any]:
    """Column metadata with a mark added; pass it to `Column.alias` or `DataFrame.withMetadata`."""
    return {**metadata, _MARKS: {**metadata.get(_MARKS, {}), mark: value}}


def has_mark(field: T.StructField, mark: str) -> bool:
    return bool(mark_of(field, mark))


def mark_of(field: T.StructField, mark: str) -> Any:
    return field.metadata.get(_MARKS, {}).get(mark)


def is_from_stock_model(field: T.StructField) -> bool:
    return "ml_attr" in field.metadata or has_mark(field, BY_LABEL)
