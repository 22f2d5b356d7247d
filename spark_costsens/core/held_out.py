"""Fitting in one process so that some rows are scored by a model that never saw them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from spark_costsens.core.arrays import Array
from spark_costsens.core.encoding import Encoder
from spark_costsens.core.learners import LocalLearner, Rows
from spark_costsens.core.predictors import MeanPredictor, Predictor
from spark_costsens.core.sample import Sample, stratified_folds

FOLDS = 5
# Up to so many rows, five models are averaged so that no row is wasted. Above, one is as good and scores faster.
CROSS_FIT_ROWS = 100_000
# So are they with fewer rows than this in one of two classes, since a fifth of those could not calibrate.
_SCARCE_ROWS = 500
# A hold-out by time reaches further back, to half the rows at most, to have so many of each class.
_ENOUGH_OF_A_CLASS = 30


@dataclass(frozen=True)
class HeldOutFit:
    """`outputs` are for the rows of `held_out`, each from a model that did not train on it."""

    encoder: Encoder
    predictor: Predictor
    held_out: Sample
    outputs: Array


def latest_cut(sample: Sample) -> float:
    """The time from which rows are held out: the latest fifth of the table."""
    assert sample.times is not None
    order = np.argsort(sample.times, kind="stable")
    times, labels = sample.times[order], sample.labels[order]
    mass = np.cumsum(1 / sample.rates[labels])
    middle, cut = times[np.searchsorted(mass, mass[-1] * np.array([0.5, 1 - 1 / FOLDS]), side="right")]
    for label in np.unique(labels):
        of_class = times[labels == label]
        cut = min(cut, max(middle, of_class[-min(_ENOUGH_OF_A_CLASS, max(len(of_class) // FOLDS, 1))]))
    later = times[times > times[0]]
    return float(max(cut, later[0])) if len(later) else float(cut)


def fit_held_out(sample: Sample, learner: LocalLearner, seed: int, is_weighted: bool) -> HeldOutFit:
    """Hold out the latest rows if the sample has times; else a fifth, or each fifth in turn on a small table."""
    folds = stratified_folds(sample.labels, FOLDS)
    is_scarce = sample.num_classes == 2 and np.bincount(sample.labels).min() < _SCARCE_ROWS
    if sample.times is None and (len(sample) <= CROSS_FIT_ROWS or is_scarce):
        return _cross_fit(sample, folds, learner, seed, is_weighted)
    is_held_out = folds == FOLDS - 1 if sample.times is None else sample.times >= latest_cut(sample)
    training, held_out = sample.take(~is_held_out), sample.take(is_held_out)
    encoder = training.fit_encoder(impute=not learner.takes_missing)
    rows = Rows(training.matrix(encoder), training.labels, training.weights if is_weighted else None)
    unseen = encoder.for_scoring.encode(list(held_out.features.values()))
    watch = Rows(unseen, held_out.labels, held_out.weights if is_weighted else None)
    predictor = learner.fit(rows, sample.num_classes, seed, watch)
    return HeldOutFit(encoder.for_scoring, predictor, held_out, predictor.predict(unseen))


def _cross_fit(sample: Sample, folds: Array, learner: LocalLearner, seed: int, is_weighted: bool) -> HeldOutFit:
    encoder = sample.fit_encoder(impute=not learner.takes_missing)
    rows = Rows(sample.matrix(encoder), sample.labels, sample.weights if is_weighted else None)
    outputs = np.empty((len(sample), sample.num_classes))
    threads = 1 if rows.fits_at_once > 1 else 0

    def fit_without(fold: int) -> Predictor:
        unseen = rows.take(folds == fold)
        predictor = learner.fit(rows.take(folds != fold), sample.num_classes, seed + int(fold), unseen, threads)
        outputs[folds == fold] = predictor.predict(unseen.features)
        return predictor

    with ThreadPoolExecutor(rows.fits_at_once) as pool:
        members = tuple(pool.map(fit_without, np.unique(folds)))
    return HeldOutFit(encoder.for_scoring, MeanPredictor(members), sample, outputs)
