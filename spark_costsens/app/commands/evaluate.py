"""`costsens evaluate`: what the decisions cost, once the labels are known."""

from argparse import Namespace
from pathlib import Path

from spark_costsens.app.bad_rows import priceable
from spark_costsens.app.files import write_json
from spark_costsens.app.job import configure, started, store_with_model
from spark_costsens.app.manifest import count_learnt_rows
from spark_costsens.app.nightly import decide
from spark_costsens.app.periods import chosen_days, labels_taken_at, settled
from spark_costsens.app.places import Place
from spark_costsens.app.sources import require_columns
from spark_costsens.app.stored_decisions import with_stored_decisions
from spark_costsens.app.terminal import note, say, step
from spark_costsens.evaluate.summary import summarize_costs


def run(options: Namespace) -> None:
    config = configure(options)
    folder = results_folder(options)
    if options.decisions and options.model_version:
        raise ValueError("--decisions prices what was stored, whichever version made it. Leave out --model-version.")
    if options.decisions and not config.data.id:
        raise ValueError("--decisions needs [data] id, to join the stored decisions to the labels.")
    store = None if options.decisions else store_with_model(config, options)
    with started(config, options) as job:
        stored = job.load(store) if store else None
        source = job.read_for(stored)
        require_columns(source.rows, [config.data.label], "[data] label")
        with step("Pricing the decisions"):
            rows, unpriceable = priceable(job, chosen_days(job, source.rows))
            decided = rows if stored is None else decide(job, stored, rows)
            decided, too_young = settled(job, decided, labels_taken_at(job, source.rows))
            counts = {"rows_too_young": too_young, "rows_unpriceable": unpriceable}
            if stored is None:
                decided, counts["rows_without_decision"] = with_stored_decisions(job, decided, options.decisions)
            else:
                if stored.costs != job.costs:
                    note(
                        "The model decides by the costs that it was trained with; the config's, which differ, price it."
                    )
                if learnt := count_learnt_rows(job, source, decided, stored.manifest):
                    note(f"The model was trained on {learnt:,} of these rows, so the savings are too high.")
            summary = summarize_costs(decided, job.costs, labelCol=config.data.label, predictionCol="decision")
        write_json(folder / "metrics.json", summary.to_dict() | counts | {"model_version": stored and stored.version})
    say(summary)
    say(f"\nWrote metrics.json to {folder}.")


def results_folder(options: Namespace) -> Path:
    folder = Place.of(options.output or "reports").local
    if folder is None or folder.is_file():
        raise ValueError(f"--output must be a local or mounted folder, such as /Volumes/..., but is {options.output}.")
    # One file of another kind makes a folder of Parquet files unreadable.
    if any(folder.glob("part-*.parquet")) or any(folder.glob("*=*/*.parquet")):
        raise ValueError(f"{folder} holds a table, which a report would spoil. Pass another --output.")
    return folder
