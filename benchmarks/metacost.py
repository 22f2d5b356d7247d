"""MetaCost with ten Spark trees of depth 8, beside a cached loop of MLlib fits.

python -m benchmarks.metacost [--rows 1000000] [--only loop spark sklearn]
"""

import argparse
from collections.abc import Callable

from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn import tree

from benchmarks.harness import COSTS, FEATURES, driver_memory, session, simulated, timed
from spark_costsens import MetaCost, summarize_costs

BAGS, DEPTH = 10, 8
WARM_UP_ROWS, TEST_ROWS = 20_000, 1_000_000


def spark_tree(**settings: object) -> DecisionTreeClassifier:
    unpruned = {"pruneTree": False} if hasattr(DecisionTreeClassifier, "pruneTree") else {}
    return DecisionTreeClassifier(maxDepth=DEPTH, **unpruned, **settings)


def loop(train: DataFrame) -> object:
    """MetaCost as one would write it with MLlib alone, for the costs in COSTS."""
    rows = scored = train.select("features", "label", "amount").cache()
    for bag in range(BAGS):
        model = spark_tree(probabilityCol=f"p{bag}", predictionCol="", rawPredictionCol="")
        scored = model.fit(rows.sample(True, 1.0, seed=bag)).transform(scored)
    risk = sum(vector_to_array(f"p{bag}")[1] for bag in range(BAGS)) / BAGS * F.col("amount")
    relabelled = scored.select("features", (risk >= 5).cast("double").alias("label")).cache()
    model = spark_tree().fit(relabelled)
    rows.unpersist()
    relabelled.unpersist()
    return model


def metacost(classifier: object) -> Callable[[DataFrame], object]:
    return MetaCost(costs=COSTS, classifier=classifier, numBags=BAGS, idCol="id").fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", default=["loop", "spark", "sklearn"])
    arguments = parser.parse_args()
    spark = session()
    assemble = VectorAssembler(inputCols=FEATURES, outputCol="features").transform
    train, test = assemble(simulated(spark, arguments.rows)), assemble(simulated(spark, TEST_ROWS, seed=1))
    fits = {
        "loop": lambda: loop,
        "spark": lambda: metacost(DecisionTreeClassifier(maxDepth=DEPTH)),
        "sklearn": lambda: metacost(tree.DecisionTreeClassifier(max_depth=DEPTH)),
    }
    # A low maxRows makes the small table take the large one's path.
    warm_up = MetaCost(costs=COSTS, classifier=spark_tree(), numBags=BAGS, idCol="id", maxRows=5000)
    small = assemble(simulated(spark, WARM_UP_ROWS))
    warm_up.fit(small)
    loop(small)
    for name in arguments.only:
        with driver_memory() as peak:
            seconds, model = timed(lambda name=name: fits[name]()(train))
        savings = summarize_costs(model.transform(test), COSTS).savings
        print(f"{name:8} {seconds:6.1f} s   savings {savings:.4f}   peak memory {peak['gb']:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
