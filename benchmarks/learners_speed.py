"""The time of a fit on all rows, beside the cost-blind Spark learner of the same kind.

python -m benchmarks.learners_speed [--rows 2000000] [--learners boosting linear tree] [--cluster]

Each baseline's probabilities are decided by each row's costs, which is the best use of them.
"""

import argparse
import os
import warnings
from functools import partial
from typing import Any

from pyspark.ml import Pipeline
from pyspark.ml.classification import DecisionTreeClassifier, LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame
from xgboost.spark import SparkXGBClassifier

from benchmarks.harness import COSTS, FEATURES, cluster_session, driver_memory, savings, session, simulated, timed
from spark_costsens import BayesDecider, CostSensitiveBoosting, CostSensitiveLogisticRegression, CostSensitiveTree

WARM_UP_ROWS = 20_000


def pairs() -> dict[str, tuple[Any, Any]]:
    ours = {"costs": COSTS, "featuresCols": FEATURES, "idCol": "id"}
    tree = DecisionTreeClassifier(maxDepth=5, maxBins=64)
    return {
        "boosting": (
            CostSensitiveBoosting(**ours, numTrees=100, maxDepth=5, execution="distributed"),
            SparkXGBClassifier(n_estimators=100, max_depth=5, num_workers=os.cpu_count()),
        ),
        "linear": (CostSensitiveLogisticRegression(**ours), LogisticRegression()),
        "tree": (CostSensitiveTree(**ours), tree.setPruneTree(False) if tree.hasParam("pruneTree") else tree),
    }


def briefly(learner: Any) -> Any:
    """A copy that takes two steps, to warm up with."""
    steps = ("numTrees", "n_estimators", "maxIter", "maxDepth")
    return learner.copy({learner.getParam(name): 2 for name in steps if learner.hasParam(name)})


def saved(decided: DataFrame) -> str:
    return "savings {:.3f}, expected {:.3f}".format(*savings(decided))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--learners", nargs="+", default=["boosting", "linear", "tree"])
    parser.add_argument("--cluster", action="store_true", help="executor processes, to gauge the driver alone")
    given = parser.parse_args()
    spark = cluster_session() if given.cluster else session()
    train, test = simulated(spark, given.rows), simulated(spark, given.rows // 2, seed=1)
    small = simulated(spark, WARM_UP_ROWS)
    for name in given.learners:
        ours, learner = pairs()[name]
        baseline = Pipeline(stages=[VectorAssembler(inputCols=FEATURES, outputCol="features"), learner])
        with warnings.catch_warnings(action="ignore"):
            briefly(ours.copy({ours.maxRows: WARM_UP_ROWS // 2})).fit(small)
            Pipeline(stages=[baseline.getStages()[0], briefly(learner)]).fit(small)
        with driver_memory() as peak:
            seconds, model = timed(partial(ours.fit, train))
        print(f"{name}: {seconds:.1f} s, driver {peak['gb']:.2f} GB, {saved(model.transform(test))}", flush=True)
        their_seconds, their_model = timed(partial(baseline.fit, train))
        decided = BayesDecider(costs=COSTS).transform(their_model.transform(test))
        ratio = f"{their_seconds / seconds:.2f} times ours"
        print(f"  {type(learner).__name__}: {their_seconds:.1f} s, {ratio}, {saved(decided)}", flush=True)


if __name__ == "__main__":
    main()
