from pyspark.ml.classification import LogisticRegression as SparkLogisticRegression
from sklearn.linear_model import LogisticRegression

from spark_costsens import BayesDecider, Calibrator, CostSensitiveClassifier
from tests.contract.case import DECIDES, PRICES, SCORES, Case
from tests.tables import FEATURES, PER_ROW, THREE_ACTIONS, THREE_CLASSES


def classifier(**arguments):
    return lambda: CostSensitiveClassifier(**{"costs": PER_ROW, "featuresCols": FEATURES, "idCol": "id"} | arguments)


CASES = [
    Case("bayes", lambda: BayesDecider(costs=THREE_ACTIONS, probabilityCol="p"), SCORES + PRICES),
    Case("calibrator", lambda: Calibrator(inputCol="x", outputCol="calibrated"), ("calibrated",)),
    Case("default", classifier(maxRows=1000), SCORES + PRICES),
    Case("score", classifier(featuresCols=None, scoreCol="x", timeCol="id"), SCORES + PRICES),
    Case(
        "sklearn",
        classifier(classifier=LogisticRegression(), costs=THREE_CLASSES, labelCol="grade", featuresCols=["x", "y"]),
        DECIDES + PRICES,
    ),
    Case(
        "spark",
        lambda: classifier(classifier=SparkLogisticRegression(maxIter=3))(),
        SCORES + PRICES,
        same_under_any_partitioning=False,
    ),
]
