"""Letting a known share of rows through, so that their hidden labels can be estimated (Horvitz and Thompson 1952)."""

from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.ml import Transformer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_costsens.common import checks
from spark_costsens.common.errors import CostSensError
from spark_costsens.common.messages import listing
from spark_costsens.costs.marks import ACTIONS, EXPLORED, has_mark, mark_of, marked
from spark_costsens.costs.matrix import CostMatrix, grid_of
from spark_costsens.costs.pricing import refuse_costs_from_replaced_columns
from spark_costsens.data.weights import LABEL_WEIGHT, PROPENSITY
from spark_costsens.decisions.actions import action_index
from spark_costsens.decisions.params import HasOutputNames
from spark_costsens.spark.columns import column, find_field, has_column, kind_of, temporary
from spark_costsens.spark.expressions import pick
from spark_costsens.spark.guards import first_line, guarded
from spark_costsens.spark.hashing import uniform
from spark_costsens.spark.params import HasSeed, Setting, accessors, setting

INTENDED, IS_EXPLORED = "intended_decision", "explored"
EXPLORATION_COLUMNS = (INTENDED, IS_EXPLORED, PROPENSITY, LABEL_WEIGHT)
_ACTION, _CHANCE, _DRAW = map(temporary, ("intended_action", "propensity", "draw"))


def exploration_rate(value: Any) -> float | str:
    """The check of a rate. An expression is checked row by row, when it is computed."""
    try:
        if isinstance(value, str) and value.strip():
            try:
                value = float(value)
            except ValueError:
                return value
        return checks.number(at_least=0, at_most=1)(value)
    except checks.Expected:
        raise checks.Expected("a number from 0 to 1, such as 0.02, or a Spark SQL expression that gives one") from None


def action_names(value: Any) -> list[str]:
    try:
        return checks.column_names(value)
    except checks.Expected:
        raise checks.Expected("a list of distinct actions, such as ['decline']") from None


def hiding_actions(costs: CostMatrix, names: Any, argument: str) -> list[int]:
    """The places of the actions after which nobody learns the truth."""
    grid = grid_of(costs)
    actions = [grid.action_index(name, argument) for name in checks.checked(argument, names, action_names)]
    if grid.default in actions:
        raise CostSensError(
            f"{argument} lists {costs.default_action!r}, the default action, which explored rows get so that their "
            f"truth is seen. List only others of {listing(costs.actions)}, or make another action the default."
        )
    return actions


def rate_column(df: DataFrame, rate: float | str, argument: str) -> Column:
    """Each row's chance of being let through. One outside 0 to 1 fails the job."""
    if not isinstance(rate, str):
        return F.lit(float(rate))
    try:
        value = column(rate) if has_column(df, rate) else F.expr(rate)
        data_type = df.select(value, "*").schema[0].dataType
    except (AnalysisException, ParseException) as error:
        raise CostSensError(
            f"{argument}, {rate!r}, is not a number such as 0.02, or a Spark SQL expression of this table. "
            f"{first_line(str(error))}"
        ) from None
    if kind_of(data_type) != "number":
        raise CostSensError(f"{argument}, {rate!r}, must give a number, but its type is {data_type.simpleString()}.")
    value = value.cast("double")
    message = (f"{argument}, {rate!r}, is ", value, " in some row. Make it give a number from 0 to 1 in every row.")
    return guarded(value, value.between(0, 1), *message)


class Explorer(HasSeed, HasOutputNames, Transformer):
    """Gives the default action to a known share of the rows whose truth their decision would hide.

    A declined payment never becomes a chargeback, so it looks honest. Put this step after the one that decides. It
    changes `decision`, `prediction` and the expected cost and saving of the rows that it lets through, and adds:

    - `intended_decision`: the decision before this step.
    - `explored`: whether the row was let through.
    - `propensity`: the chance that the row's truth is seen. It is `rate` for a row that was meant to be hidden, and
      otherwise 1.
    - `label_weight`: 1 / `propensity` where the truth is seen, and otherwise 0. Pass it as `weightCol` to every step
      that later reads the labels.

    The draw is a hash of the seed and the id, so a row that is decided again meets the same fate.

    Examples
    --------
    >>> from pyspark.sql import SparkSession
    >>> from spark_costsens import CostMatrix, Explorer
    >>> spark = SparkSession.builder.getOrCreate()
    >>> costs = CostMatrix.binary(fp=20, fn=100, actions=["approve", "decline"])
    >>> decided = spark.range(1000).selectExpr("id", "'decline' AS decision")
    >>> explored = Explorer(costs=costs, hiddenBy=["decline"], rate=0.02, idCol="id").transform(decided)
    >>> sorted(map(tuple, explored.select("decision", "explored", "label_weight").distinct().collect()))
    [('approve', True, 50.0), ('decline', False, 0.0)]
    """

    hiddenBy: Setting[list[str] | None] = setting(
        "the actions after which the truth is never learnt, such as ['decline']", action_names, default=None
    )
    rate: Setting[float | str] = setting(
        "the share of those rows that get the default action instead: a number, or a Spark SQL expression",
        exploration_rate,
        default=0.0,
    )
    idCol: Setting[str | None] = setting(
        "the column that identifies a row, from which the draw is made", checks.column_name, default=None
    )

    getHiddenBy, setHiddenBy = accessors(hiddenBy)
    getRate, setRate = accessors(rate)
    getIdCol, setIdCol = accessors(idCol)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        costs, names = self._costs, self._names
        hiding = hiding_actions(costs, self._get(self.hiddenBy), "hiddenBy")
        rate, draw = rate_column(dataset, self._get(self.rate), "rate"), self._draw(dataset)
        refuse_costs_from_replaced_columns(dataset, costs, [names[name] for name in EXPLORATION_COLUMNS])
        rows = dataset.withColumn(_ACTION, action_index(dataset, self._decision(dataset), costs))
        action, chance = F.col(_ACTION), F.col(_CHANCE)
        is_hiding = action.isin(hiding)
        rows = rows.withColumns({_CHANCE: F.when(is_hiding, rate).otherwise(1.0), _DRAW: draw})
        is_explored = is_hiding & (F.col(_DRAW) < chance)
        added = {
            INTENDED: pick(action, [F.lit(name) for name in costs.actions]),
            IS_EXPLORED: is_explored,
            PROPENSITY: chance,
            LABEL_WEIGHT: F.when(is_explored | ~is_hiding, 1 / chance).otherwise(0.0),
        }
        changed = self._with_default_action(dataset, action, is_explored)
        return rows.withColumns(changed | {names[n]: value for n, value in added.items()}).drop(_ACTION, _CHANCE, _DRAW)

    def _decision(self, df: DataFrame) -> str:
        """The column that holds the decisions."""
        name = self._names["decision" if has_column(df, self._names["decision"]) else "prediction"]
        if has_mark(find_field(df, name, "predictionCol", advice="Put Explorer after a step that decides."), EXPLORED):
            raise CostSensError(
                f"The decisions in {name!r} come from an Explorer already, and a second one would lose their "
                "propensities. Use one Explorer, with an expression as its rate if the rate differs between rows."
            )
        return name

    def _draw(self, df: DataFrame) -> Column:
        name = self._get(self.idCol)
        if name is None:
            raise CostSensError("Explorer needs idCol, so that a row which is decided again meets the same fate.")
        # As text, so that an id from a CSV file draws what the same number from a Parquet file does.
        key = column(find_field(df, name, "idCol").name).cast("string")
        present = guarded(key, key.isNotNull(), f"idCol: column {name!r} holds a null. Fill or filter such rows.")
        return uniform(F.xxhash64(F.lit(self._get(self.seed)).cast("long"), present), "explore")

    def _with_default_action(self, df: DataFrame, action: Column, is_explored: Column) -> dict[str, Column]:
        """The deciding step's columns, as they are once the explored rows have the default action."""
        costs, names, changed = self._costs, self._names, {}
        taken = F.when(is_explored, grid_of(costs).default).otherwise(action)
        for standard in ("decision", "prediction"):
            field = find_field(df, names[standard], "predictionCol") if has_column(df, names[standard]) else None
            if field is None and standard == "prediction":
                continue
            name, marks = (field.name, field.metadata) if field else (names[standard], {})
            if standard == "decision" or (field and kind_of(field.dataType) == "string"):
                value = pick(taken, [F.lit(each) for each in costs.actions])
            else:
                # The deciding step's costs may list the same actions in another order.
                counted = list((field and mark_of(field, ACTIONS)) or ())
                counted = counted if set(counted) == set(costs.actions) else list(costs.actions)
                value = F.when(is_explored, float(counted.index(costs.default_action))).otherwise(column(name))
            changed[name] = value.alias(name, metadata=marked(marks, EXPLORED))
        cost, saving = names["expected_cost"], names["expected_saving"]
        if has_column(df, cost) and has_column(df, saving):
            changed[cost] = F.when(is_explored, column(cost) + column(saving)).otherwise(column(cost))
            changed[saving] = F.when(is_explored, 0.0).otherwise(column(saving))
        return changed
