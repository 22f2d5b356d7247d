"""Money as the metric of CrossValidator and TrainValidationSplit."""

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from spark_costsens.engine import checks
from spark_costsens.engine.params import HasCosts, HasLabel, HasWeight, Setting, setting
from spark_costsens.evaluate.summary import summarize_costs

_METRICS = ("savings", "totalCost", "meanCost")


class CostEvaluator(HasWeight, HasLabel, HasCosts, Evaluator):
    """Evaluates decisions by what they cost.

    >>> from spark_costsens import CostMatrix
    >>> rows = spark.createDataFrame([(1, 0.0), (0, 0.0), (0, 0.0), (0, 0.0)], "label int, prediction double")
    >>> CostEvaluator(costs=CostMatrix.binary(fp=2, fn=60)).evaluate(rows)
    -9.0
    """

    predictionCol: Setting[str] = setting("the action's index or name", checks.column_name, default="prediction")
    metricName: Setting[str] = setting(", ".join(_METRICS), checks.one_of(*_METRICS), default="savings")

    def _evaluate(self, dataset: DataFrame) -> float:
        columns = (self._get(self.labelCol), self._get(self.predictionCol), self._get(self.weightCol))
        summary, metric = summarize_costs(dataset, self._costs, *columns), self._get(self.metricName)
        if metric != "savings":
            return summary.total_cost if metric == "totalCost" else summary.mean_cost
        if summary.savings is None:
            raise ValueError(
                f"Savings are undefined on these rows: always choosing {summary.baseline_action!r} costs "
                f"{summary.baseline_cost:g}. Use metricName='totalCost', or rows that hold every class."
            )
        return summary.savings

    def isLargerBetter(self) -> bool:
        return self._get(self.metricName) == "savings"
