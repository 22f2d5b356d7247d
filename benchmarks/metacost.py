"""MetaCost with ten Spark trees of depth 8, beside a cached loop of MLlib fits.

python -m benchmarks.metacost [--rows 1000000] [--seeds 3] [--only loop spark sklearn] [--cluster]
"""

import argparse
from functools import partial
from itertools import product

import pandas as pd
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn import tree

from benchmarks.harness import COSTS, FEATURES, cluster_session, driver_memory, savings, session, simulated, timed
from spark_costsens import MetaCost

BAGS, DEPTH = 10, 8
WARM_UP_ROWS, TEST_ROWS = 20_000, 1_000_000


def spark_tree(**settings: object) -> DecisionTreeClassifier:
    unpruned = {"pruneTree": False} if hasattr(DecisionTreeClassifier, "pruneTree") else {}
    return DecisionTreeClassifier(maxDepth=DEPTH, **unpruned, **settings)


def loop(train: DataFrame, seed: int) -> object:
    """MetaCost as one would write it with MLlib alone, for the costs in COSTS."""
    rows = scored = train.select("features", "label", "amount").cache()
    for bag in range(BAGS):
        model = spark_tree(probabilityCol=f"p{bag}", predictionCol="", rawPredictionCol="", seed=seed)
        scored = model.fit(rows.sample(True, 1.0, seed=BAGS * seed + bag)).transform(scored)
    risk = sum(vector_to_array(f"p{bag}")[1] for bag in range(BAGS)) / BAGS * F.col("amount")
    relabelled = scored.select("features", (risk >= 5).cast("double").alias("label")).cache()
    model = spark_tree(seed=seed).fit(relabelled)
    rows.unpersist()
    relabelled.unpersist()
    return model


def metacost(classifier: object, train: DataFrame, seed: int) -> object:
    return MetaCost(costs=COSTS, classifier=classifier, numBags=BAGS, idCol="id", seed=seed).fit(train)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3, help="one tree's savings vary with the bags")
    parser.add_argument("--only", nargs="+", default=["loop", "spark"])
    parser.add_argument("--cluster", action="store_true", help="executor processes, to gauge the driver alone")
    arguments = parser.parse_args()
    spark = cluster_session() if arguments.cluster else session()
    assemble = VectorAssembler(inputCols=FEATURES, outputCol="features").transform
    train, test = assemble(simulated(spark, arguments.rows)), assemble(simulated(spark, TEST_ROWS, seed=1))
    fits = {
        "loop": loop,
        "spark": partial(metacost, DecisionTreeClassifier(maxDepth=DEPTH)),
        "sklearn": partial(metacost, tree.DecisionTreeClassifier(max_depth=DEPTH)),
    }
    # A low maxRows makes the small table take the large one's path.
    warm_up = MetaCost(costs=COSTS, classifier=spark_tree(), numBags=BAGS, idCol="id", maxRows=5000)
    small = assemble(simulated(spark, WARM_UP_ROWS))
    warm_up.fit(small)
    loop(small, 0)
    runs = []
    for seed, name in product(range(arguments.seeds), arguments.only):
        with driver_memory() as peak:
            seconds, model = timed(partial(fits[name], train, seed))
        runs.append((name, seed, seconds, *savings(model.transform(test)), peak["gb"]))
    results = pd.DataFrame(runs, columns=["fit", "seed", "seconds", "savings", "expected", "peak GB"])
    print(results.round(4), results.drop(columns="seed").groupby("fit").mean().round(4), sep="\n")


if __name__ == "__main__":
    main()
