"""Whatever a release saved opens in this one, and gives the same results."""

import json
import re

import pandas as pd
import pytest

import spark_costsens
from spark_costsens.core import storage
from tests.saved_models.record import HERE, probe_rows, results

RECORDS = sorted(HERE.glob("v*/*.json"))


@pytest.fixture(scope="module")
def rows(spark):
    return probe_rows(spark)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("record", RECORDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_gives_its_recorded_results(rows, record):
    expected = json.loads(record.read_text())
    model = getattr(spark_costsens, expected["class"]).load(record.with_suffix(""))
    pd.testing.assert_frame_equal(pd.DataFrame(results(model, rows)), pd.DataFrame(expected["results"]), rtol=1e-5)


def test_every_kind_of_fitted_state_is_in_some_saved_model():
    saved = "".join(path.read_text() for path in HERE.glob("v*/*/metadata/part-*"))
    assert set(storage._CLASSES) - set(re.findall(r'"kind": "(\w+)"', saved)) == set()
