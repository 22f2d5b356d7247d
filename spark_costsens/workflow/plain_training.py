"""Plain training: estimate probabilities with no regard to cost, calibrate them, then decide by the costs."""

from dataclasses import replace

import numpy as np

from spark_costsens.core.held_out import fit_held_out, latest_cut
from spark_costsens.core.learners import LocalLearner
from spark_costsens.core.sample import Sample
from spark_costsens.engine.adapter import SparkLearner
from spark_costsens.engine.batches import cached
from spark_costsens.engine.fitted import Fitted
from spark_costsens.engine.scorers import ColumnScorer, LocalScorer, SparkScorer
from spark_costsens.engine.training_summary import TrainingSummary
from spark_costsens.engine.training_table import TrainingTable
from spark_costsens.train.vectorizing import Vectorizer
from spark_costsens.workflow.holding_out import TOO_FEW, hold_out, scored_sample, settle


def fit_in_one_process(table: TrainingTable, learner: LocalLearner, max_rows: int | None, tune: bool) -> Fitted:
    sample = table.sample(max_rows)
    if sample.times is not None:
        _require_two_classes_on_each_side(sample, table)
    result = fit_held_out(sample, learner, table.seed, table.is_weighted)
    scorer = LocalScorer(result.encoder, result.predictor)
    fitted = Fitted(table.features, scorer, "probabilities", TrainingSummary._of(table, sample))
    return settle(fitted, result.held_out, result.outputs, tune)


def fit_across_cluster(table: TrainingTable, learner: SparkLearner, max_rows: int | None, tune: bool) -> Fitted:
    training, held_out = hold_out(table)
    vectorizer = Vectorizer.fit(training, max_rows)
    with cached(vectorizer(training.rows)) as rows:
        seen = np.flatnonzero(training.census.weights).tolist()
        predictor = learner.fit(rows, seen, table.num_classes, table.seed, table.is_weighted)
    fitted = Fitted(
        table.features, SparkScorer(vectorizer.for_scoring, predictor), "probabilities", TrainingSummary._of(table)
    )
    return settle(fitted, *scored_sample(held_out, fitted, max_rows), tune)


def fit_to_score(table: TrainingTable, max_rows: int | None, tune: bool) -> Fitted:
    """Nothing is learned from an existing score, so every row can calibrate it; with a time, the latest do."""
    rows = table if table.census.time_range is None else hold_out(table)[1]
    fitted = Fitted(table.features, ColumnScorer(), "probabilities", TrainingSummary._of(table))
    sample, outputs = scored_sample(rows, fitted, max_rows)
    fitted = replace(fitted, summary=TrainingSummary._of(table, sample))
    return settle(fitted, sample, outputs, tune)


def _require_two_classes_on_each_side(sample: Sample, table: TrainingTable) -> None:
    assert sample.times is not None
    is_latest = sample.times >= latest_cut(sample)
    if is_latest.all():
        raise ValueError("timeCol: all rows have the same time, so none are the latest. Leave out timeCol.")
    for part, rows in {"earlier": ~is_latest, "latest": is_latest}.items():
        if len(np.unique(sample.labels[rows & (sample.weights > 0)])) < 2:
            raise ValueError(f"timeCol: the {part} rows have only one class in {table.label_name!r}. {TOO_FEW}")
