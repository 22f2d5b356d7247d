"""The shortlist's rule and its sweep in memory, without Spark."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spark_costsens.core import shortlist
from spark_costsens.core.shortlist import RowCosts, binned, likely_cut, settled, stands_for_table
from spark_costsens.core.sweep import cheapest_edges
from tests.brute_force import at_thresholds, best, rare_positives, tables


def row_costs(table):
    score, label, amount, weight = (table[name].to_numpy() for name in ("score", "label", "amount", "weight"))
    return RowCosts(score, label == 1, 5 * weight, label * amount * weight)


def swept(table, most_sorted=10**6):
    parts = [row_costs(table[start : start + 70]) for start in range(0, len(table), 70)]
    bins = binned(parts, table["score"].min(), table["score"].max())
    return settled(bins, lambda low, high: row_costs(table[table["score"].between(low, high)]), most_sorted)


def answer(bins):
    edge = cheapest_edges(bins)[0]
    return bins.thresholds()[edge], bins.costs()[0][edge, 0]


def kept(table, cut):
    return table[(table["score"] >= cut) | (table["label"] == 1)]


@given(tables, st.sampled_from([2, 4, 13]))
def test_the_sweep_equals_brute_force(table, bits):
    with patch.multiple(shortlist, _BITS_OF_BINS=bits, _QUICKLY_SORTED=3):
        threshold, cost = answer(swept(table))
    found, expected = at_thresholds(table, [threshold]).iloc[0], best(table)
    assert (cost, found["cost"], found["flag_rate"]) == (expected["cost"], expected["cost"], expected["flag_rate"])


@given(tables)
def test_any_cut_that_stands_gives_the_whole_table_s_answer(table):
    expected = answer(row_costs(table).by_score())
    for cut in np.unique(table["score"])[::-1][:: 1 + len(table) // 20]:
        bins = swept(kept(table, cut))
        assert not stands_for_table(bins, cut) or answer(bins) == expected


def test_the_two_zeros_are_one_score():
    table = rare_positives(2, 0).assign(score=[0.0, -0.0], label=[1, 0], amount=100.0, weight=1.0)
    assert answer(swept(table)) == (-np.inf, 10)


def test_a_cost_that_hardly_depends_on_the_threshold_is_not_sorted_past_the_cap():
    table = rare_positives(20_000, 0).assign(score=np.arange(20_000.0), label=[1, 0] * 10_000, amount=10.0, weight=1.0)
    assert swept(table, most_sorted=1000) is None
    assert answer(swept(table))[1] == 100_000


def test_a_pilot_s_cut_keeps_few_rows_and_stands():
    for seed in range(5):
        table = rare_positives(60_000, seed)
        cut = likely_cut(row_costs(table[:20_000]))
        assert row_costs(table).share_kept(cut) == len(kept(table, cut)) / len(table) < 0.25
        assert stands_for_table(row_costs(kept(table, cut)).by_score(), cut)
