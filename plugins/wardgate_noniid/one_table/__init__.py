"""The non-IID degree of a table that one person holds. No gate is involved, and nothing here can be released.

    degrees(table, "site")
    compare_measures(table, "site", "death")  # up to 10 sites of 40 rows or more
    degree_against_error(table, "site", "death")

The outcome must have two values. `compare_measures` repeats the paper's comparison, on repeated samples of each site,
with three other measures: He's (a network's last hidden layer), Li's (a fixed encoder) and Zhao's (the distance between
weights). Its two halves are `sample_measures` and `score_measures`.
"""

from wardgate_noniid.one_table.errors import degree_against_error
from wardgate_noniid.one_table.pooled_table import degrees
from wardgate_noniid.one_table.stability import compare_measures, sample_measures, score_measures

__all__ = ["compare_measures", "degree_against_error", "degrees", "sample_measures", "score_measures"]
