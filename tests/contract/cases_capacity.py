from spark_costsens import CapacityDecider
from tests.contract.case import PRICES, SCORES, Case
from tests.tables import THREE_ACTIONS


def by_shop():
    limit = {"capacity": 3, "action": "review", "groupCols": ["shop"]}
    return CapacityDecider(costs=THREE_ACTIONS, probabilityCol="p", idCol="id", **limit)


CASES = [Case("capacity", by_shop, (*SCORES, *PRICES, "rank"), needs_id_to_score=True)]
