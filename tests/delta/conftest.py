"""Real Delta Lake, in the session that `costsens` itself starts. Run by `make test-delta`."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from spark_costsens.app.session import open_session
from tests.app import deployment
from tests.app.deployment import LAST_TRAINING_DAY, Deployment

collect_ignore_glob = [] if find_spec("delta") else ["test_*.py"]


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    defaults = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.jars.ivySettings": Path(__file__).with_name("ivysettings.xml"),
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.shuffle.partitions": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
    }
    (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in defaults.items()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_CONF_DIR", str(folder))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = open_session(wants_delta=True, verbose=False)
        yield session
        session.stop()


@pytest.fixture(scope="session")
def payments():
    return deployment.payments()


@pytest.fixture(scope="session")
def trained(spark, payments, tmp_path_factory):
    """Trained on a Delta table at its version 1, whose version 0 held each payment twice."""
    site = Deployment(tmp_path_factory.mktemp("trained"), None)
    site.feed(payments)
    rows, table = spark.read.parquet(str(site.folder / "feed.parquet")), site.folder / "payments"
    for content in (rows.union(rows), rows):
        content.write.format("delta").mode("overwrite").save(str(table))
    site.set(data={"input": table})
    site.run("train", "--date", LAST_TRAINING_DAY)
    return site


@pytest.fixture
def site(trained, tmp_path):
    site = Deployment(tmp_path, trained.folder / "feed.parquet")
    shutil.copytree(trained.models, site.models)
    return site
