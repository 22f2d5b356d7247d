"""What each decided row cost, and what it would have cost under each baseline."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.engine import checks
from spark_costsens.engine.columns import weight_column
from spark_costsens.engine.cost_columns import cell_columns, expression_columns, pick, total
from spark_costsens.engine.labels import action_index, class_index, label_field


@dataclass(frozen=True)
class PricedRows:
    """`rows` has `action`, `label`, `weight`, `cost`, `benefit` (costs from benefits only), the columns that were
    carried, and `baseline0`, `baseline1`, ... for each of `baselines`. All money is weighted.
    """

    rows: DataFrame
    # The actions that compete to be the baseline; None stands for the decisions in baselineCol.
    baselines: list[str | None]

    @property
    def baseline_names(self) -> list[str]:
        return [f"baseline{index}" for index in range(len(self.baselines))]


def price_rows(
    df: DataFrame,
    costs: CostMatrix,
    labelCol: str,
    predictionCol: str,
    weightCol: str | None,
    baseline: str | None,
    baselineCol: str | None,
    carried: dict[str, Column],
) -> PricedRows:
    checks.checked("costs", costs, checks.cost_matrix)
    if baseline is not None and baselineCol is not None:
        raise ValueError("Give baseline (one action for all rows) or baselineCol (today's decisions), not both.")
    label_field(df, labelCol)
    actions = range(len(costs.actions)) if baseline is None else [costs._action_index(baseline, "baseline")]
    values = expression_columns(df, costs) | (expression_columns(df, costs, costs._benefits) if costs._benefits else {})
    slots = {text: f"value{index}" for index, text in enumerate(values)}
    checked = {
        "action": action_index(df, predictionCol, costs),
        "weight": weight_column(df, weightCol),
        **({} if baselineCol is None else {"today": action_index(df, baselineCol, costs, "baselineCol")}),
        **{slots[text]: value for text, value in values.items()},
        **carried,
        "label": class_index(df, labelCol, costs.classes),
    }
    inputs = {text: F.col(slot) for text, slot in slots.items()}
    action, label, weight = F.col("action"), F.col("label"), F.col("weight")

    def by_action(cells: tuple[tuple[float | str, ...], ...]) -> list[Column]:
        return [pick(label, by_class) for by_class in cell_columns(cells, inputs)]

    options = by_action(costs._cells)
    # Zero times each cost keeps its check alive in the rows of the classes and actions that do not use it.
    money = {"cost": total([pick(action, options), *(0 * value for value in inputs.values())])}
    if costs._benefits:
        money["benefit"] = pick(action, by_action(costs._benefits))
    candidates = [options[index] for index in actions] if baselineCol is None else [pick(F.col("today"), options)]
    money |= {f"baseline{index}": candidate for index, candidate in enumerate(candidates)}
    weighted = [(value * weight).alias(name) for name, value in money.items()]
    rows = df.select(*(value.alias(name) for name, value in checked.items()))
    names: list[str | None] = [costs.actions[index] for index in actions] if baselineCol is None else [None]
    return PricedRows(rows.select(action, label, weight, *carried, *weighted), names)
