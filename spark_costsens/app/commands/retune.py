"""`costsens retune`: keep the learner, and fit its calibration and threshold to recent rows and today's costs."""

from argparse import Namespace

from pyspark.sql import DataFrame

from spark_costsens.app.bad_rows import priceable
from spark_costsens.app.commands.train import publish
from spark_costsens.app.job import Job, configure, started, store_with_model
from spark_costsens.app.learnt_rows import count_learnt, has_same_source, in_training_period
from spark_costsens.app.manifest import retuning_manifest
from spark_costsens.app.periods import rows_to_learn_from
from spark_costsens.app.sources import Source, require_columns
from spark_costsens.app.store import StoredModel
from spark_costsens.app.terminal import note, say, step
from spark_costsens.app.tracking import require_mlflow
from spark_costsens.workflow.classifier import CostSensitiveClassifierModel

RECENT_DAYS = 30


def run(options: Namespace) -> None:
    config = configure(options)
    store = store_with_model(config, options)
    store.check_writable()
    require_mlflow(config.mlflow)
    with started(config, options) as job:
        stored = job.load(store)
        source = job.read_for(stored)
        require_columns(source.rows, [config.data.label], "[data] label")
        with step("Retuning"):
            rows, too_young = rows_to_learn_from(job, source.rows, RECENT_DAYS)
            rows, unpriceable = priceable(job, rows)
            model = _retuned(job, source, rows, stored)
        say(model.summary)
        left_out = {"rows_too_young": too_young, "rows_unpriceable": unpriceable}
        publish(job, store, model, retuning_manifest(job, source, left_out, model, stored))


def _retuned(job: Job, source: Source, rows: DataFrame, stored: StoredModel) -> CostSensitiveClassifierModel:
    model, is_old = stored.model, in_training_period(job, rows, stored)
    if job.config.data.score:  # nothing was learnt from any row
        return model.retune(rows, costs=job.costs)
    learnt = count_learnt(job, source, rows, stored)
    if learnt and learnt == rows.count():
        if stored.manifest["training"] == "plain" and model.threshold is None:
            note("The learner was trained on all these rows, so its calibration stays and only the costs are new.")
            return model.with_costs(job.costs)
        note("Warning: the learner was trained on all these rows. Retune again when there are newer ones.")
    elif learnt and is_old is not None:
        note(f"Left out {learnt:,} rows that the learner was trained on.")
        rows = rows.where(~is_old)
    elif has_same_source(job, source, stored) if is_old is None else not rows.where(is_old).isEmpty():
        note("Warning: the learner may have been trained on some of these rows, which would spoil the result.")
    return model.retune(rows, costs=job.costs)
