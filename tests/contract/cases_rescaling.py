from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from spark_costsens import CostMatrix, CostRatioResampler, CostWeighter, MetaCost, RescaledClassifier
from tests.contract.case import DECIDES, SCORES, Case
from tests.tables import CONSTANT, FEATURES, PER_ROW, THREE_ACTIONS

INCONSISTENT = CostMatrix.from_array([[0, 1, 1], [1, 0, 1], [5, 1, 0]], rows="predicted", classes=["a", "b", "c"])
PAIRED = {"costs": INCONSISTENT, "labelCol": "grade", "weighting": "complex", "featuresCols": ["x", "y"], "idCol": "id"}
TREE = DecisionTreeClassifier(max_depth=4)

CASES = [
    # Its weights, like a resampler's rows, depend on the label.
    Case("weighter", lambda: CostWeighter(costs=PER_ROW), ("weight",), keeps_rows=False),
    Case("resampler", lambda: CostRatioResampler(costs=CONSTANT, idCol="id", sampling="both"), (), keeps_rows=False),
    Case("rescaled", lambda: RescaledClassifier(classifier=LogisticRegression(), sampling="under", **PAIRED), DECIDES),
    Case(
        "metacost",
        lambda: MetaCost(costs=THREE_ACTIONS, classifier=TREE, featuresCols=FEATURES, idCol="id", numBags=2),
        SCORES,
    ),
]
