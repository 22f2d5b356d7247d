"""The columns that a model adds, as native Spark expressions."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.engine.columns import ACTIONS, ANSWERS, HOLDS_COSTS, STANDS_FOR, has_column, marked, temporary
from spark_costsens.engine.cost_columns import cell_columns, expression_columns, pick, total
from spark_costsens.engine.labels import answers, class_mark, first_match
from spark_costsens.engine.vectors import to_vector

ADDED_COLUMNS = ("score", "probability", "prediction", "decision", "expected_cost", "expected_saving")
_ACTION = temporary("action")


def with_risks(df: DataFrame, costs: CostMatrix, probabilities: Column) -> tuple[DataFrame, list[Column], Column]:
    """Add working columns. Returns the table, each action's expected cost, and the array of probabilities."""
    refuse_costs_from_replaced_columns(df, costs)
    values = {temporary(f"cost{index}"): value for index, value in enumerate(expression_columns(df, costs).values())}
    shares = F.col(temporary("shares"))
    cells = cell_columns(costs._cells, dict(zip(costs._expressions, map(F.col, values), strict=True)))
    risks = {
        temporary(f"risk{action}"): total([cost * shares[label] for label, cost in enumerate(row)])
        for action, row in enumerate(cells)
    }
    priced = df.withColumns({temporary("shares"): probabilities, **values}).withColumns(risks)
    return priced, [F.col(name) for name in risks], shares


def least_index(values: Sequence[Column]) -> Column:
    """The place of the least value. A tie goes to the later one."""
    if len(values) == 2:
        return (values[1] <= values[0]).cast("int")
    least = F.least(*values)
    return first_match({index: values[index] == least for index in reversed(range(len(values)))})


def threshold_action(costs: CostMatrix, score: Column, threshold: Column | float) -> Column:
    roles = costs._two_by_two("A threshold", "BayesDecider")
    return pick((score >= threshold).cast("int"), [F.lit(roles.passing), F.lit(roles.flagging)])


def decide_by_risk(
    df: DataFrame, costs: CostMatrix, probabilities: Column, threshold: float | None = None
) -> DataFrame:
    """Add every column of a model with probabilities: the action of least risk, or the one a `threshold` gives."""
    priced, risks, shares = with_risks(df, costs, probabilities)
    action = least_index(risks) if threshold is None else threshold_action(costs, shares[costs._positive], threshold)
    return with_priced_action(priced, costs, action, risks, shares)


def with_priced_action(
    df: DataFrame, costs: CostMatrix, action: Column, risks: list[Column], shares: Column
) -> DataFrame:
    """Finish a table from `with_risks`."""
    expected_cost = pick(F.col(_ACTION), risks)
    score = _score(costs, shares[costs._positive]) if len(costs.classes) == 2 else {}
    added = {
        **score,
        "probability": to_vector(shares).alias("probability", metadata=marked({}, STANDS_FOR, class_mark(costs, 1))),
        **_named_action(costs),
        "expected_cost": expected_cost,
        "expected_saving": risks[costs._default] - expected_cost,
    }
    return without_working_columns(df.withColumn(_ACTION, action).withColumns(added))


def with_action(
    df: DataFrame, costs: CostMatrix, action: Column, score: Column | None, holds_costs: bool = False
) -> DataFrame:
    """Add the columns of a model without probabilities. An earlier stage's expected costs would now be wrong."""
    refuse_costs_from_replaced_columns(df, costs)
    added = ({} if score is None else _score(costs, score, holds_costs)) | _named_action(costs)
    decided = df.withColumn(_ACTION, action).withColumns(added)
    return without_working_columns(decided).drop("expected_cost", "expected_saving")


def without_working_columns(df: DataFrame) -> DataFrame:
    return df.drop(*(name for name in df.columns if name.startswith(temporary(""))))


def _of_positive(costs: CostMatrix) -> dict[str, Any]:
    return marked({}, STANDS_FOR, class_mark(costs, costs._positive))


def _score(costs: CostMatrix, value: Column, holds_costs: bool = False) -> dict[str, Column]:
    return {"score": value.alias("score", metadata=marked(_of_positive(costs), HOLDS_COSTS, holds_costs))}


def _named_action(costs: CostMatrix) -> dict[str, Column]:
    action = F.col(_ACTION)
    marks = marked(marked(_of_positive(costs), ACTIONS, list(costs.actions)), ANSWERS, answers(costs))
    return {
        "prediction": action.cast("double").alias("prediction", metadata=marks),
        "decision": pick(action, [F.lit(name) for name in costs.actions]).alias("decision", metadata=marks),
    }


def refuse_costs_from_replaced_columns(
    df: DataFrame, costs: CostMatrix, replaced: Sequence[str] = ADDED_COLUMNS
) -> None:
    """Or a later summary would price the rows by our output, in place of the user's column."""
    written = " ".join(costs._expressions).lower()
    for name in replaced:
        if name in written and has_column(df, name):
            expression_columns(df, costs)
            try:
                expression_columns(df.drop(name), costs)
            except ValueError:
                raise ValueError(f"The costs read the column {name!r}, which this step replaces. Rename it.") from None
