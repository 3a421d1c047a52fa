"""Numbers, lists and advice in the words that the rest of the report uses, as `api.formatting`."""

from wardgate.study.design import suggestion
from wardgate.summaries.formatting import NONE, count, decimals_for, fixed, listed, p_value, plain
from wardgate_gate.findings import reason_for
from wardgate_gate.words import counted
