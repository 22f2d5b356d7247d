import pytest

from spark_costsens import CostMatrix
from spark_costsens.engine.errors import readable_errors
from spark_costsens.engine.labels import class_index


def indices(spark, labels, classes):
    rows = spark.range(1).selectExpr(f"explode(array({labels})) AS `is.fraud`")
    with readable_errors():
        return [row[0] for row in rows.select(class_index(rows, "is.fraud", classes)).collect()]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("'No', ' YES'", (0, 1)),
        ("false, true", ("0", "1")),
        ("0.0, 1.0", ("no", "yes")),
        ("-1, 1, 2", ("-1", "1.0", 2)),
        ("'3.0', '04'", (3, 4)),
        ("float(0.1), float(0.2)", (0.1, 0.2)),
        ("'ok', \"it's fraud\"", CostMatrix.binary(1, 2, positive="it's fraud").classes),
        ("1, 0", CostMatrix.binary(1, 2, positive=0).classes),
        ("-1, 1", CostMatrix.binary(1, 2, positive=1, negative=-1).classes),
    ],
)
def test_a_class_matches_a_label_by_value(spark, labels, classes):
    assert indices(spark, labels, classes) == list(range(len(classes)))


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ("0, 2", (0, 1), "'is.fraud' holds the label 2"),
        ("0, null", (0, 1), "holds the label null"),
        ("2D, double('nan')", (None, 2), "holds the label NaN"),
        ("'ok', 'fraud'", (None, "Fraud"), "should hold one other label, but it has 'fraud', 'ok'"),
        ("0, 1", ("ok", "fraud"), "can never hold the class 'ok'"),
    ],
)
def test_an_unknown_label_is_named(spark, labels, classes, message):
    with pytest.raises(ValueError, match=message):
        indices(spark, labels, classes)
