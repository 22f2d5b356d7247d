"""`costsens retune`: keep the learner, and fit its calibration and threshold to recent rows and today's costs."""

from argparse import Namespace

from spark_costsens.app.bad_rows import priceable
from spark_costsens.app.commands.train import publish
from spark_costsens.app.job import configure, started, store_with_model
from spark_costsens.app.manifest import count_learnt_rows, is_after_training, retuning_manifest
from spark_costsens.app.periods import rows_to_learn_from
from spark_costsens.app.sources import require_columns
from spark_costsens.app.terminal import note, say, step

RECENT_DAYS = 30


def run(options: Namespace) -> None:
    config = configure(options)
    store = store_with_model(config, options)
    store.check_writable()
    with started(config, options) as job:
        stored = job.load(store)
        source = job.read_for(stored)
        require_columns(source.rows, [config.data.label], "[data] label")
        with step("Retuning"):
            rows, too_young = rows_to_learn_from(job, source.rows, RECENT_DAYS)
            rows, unpriceable = priceable(job, rows)
            # A learner is too sure of the rows it was trained on, so they would spoil the calibration.
            learnt = count_learnt_rows(job, source, rows, stored.manifest)
            if 0 < learnt < rows.count():
                note(f"Left out {learnt:,} rows that the learner was trained on.")
                rows, learnt = rows.where(is_after_training(job, rows, stored.manifest)), 0
            model = stored.model
            if learnt and stored.manifest["training"] == "plain" and model.threshold is None:
                note("The learner was trained on all these rows, so its calibration stays and only the costs are new.")
                model = model.with_costs(job.costs)
            else:
                if learnt:
                    note("Warning: the learner was trained on all these rows. Retune again when there are newer ones.")
                model = model.retune(rows, costs=job.costs)
        say(model.summary)
        left_out = {"rows_too_young": too_young, "rows_unpriceable": unpriceable}
        publish(job, store, model, retuning_manifest(job, source, left_out, model, stored))
