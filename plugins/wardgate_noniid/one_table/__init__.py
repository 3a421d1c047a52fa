"""The non-IID degree of a table that one person holds. No gate is involved, and nothing here can be released."""

from wardgate_noniid.one_table.errors import degree_against_error
from wardgate_noniid.one_table.pooled_table import degrees
from wardgate_noniid.one_table.stability import compare_measures, sample_measures, score_measures

__all__ = ["compare_measures", "degree_against_error", "degrees", "sample_measures", "score_measures"]
