from spark_costsens import ThresholdTuner
from tests.contract.case import SCORES, Case
from tests.tables import PER_ROW

CASES = [Case("tuner", lambda: ThresholdTuner(costs=PER_ROW, scoreCol="x", groupCols=["shop"], minRecall=0.5), SCORES)]
