"""All that a method plugin imports. docs/writing-a-method.md lists each name.

What most methods need is here. The rest is in five modules, by purpose: `summaries` (counts and moments), `modelling`
(regressions), `evaluation` (predictions), `formatting` (numbers and words) and `specialised` (one family's drafts).
A draft's output is always beside the draft.
"""

from wardgate import evaluation, modelling, summaries
from wardgate.api import formatting, specialised
from wardgate.display.blocks import Bars, Block, Boxes, Figure, Guide, Heatmap, Line, Panel, Points, Steps, Table, Text
from wardgate.methods.contract import Adapted, Answer, Ask, Comparison, Done, Method, Nothing, Replies, Site, hookimpl
from wardgate.study.design import CategoryName, Design, NumberName, VariableName
from wardgate_gate.arrays import Array, Floats, Integers, rounded
from wardgate_gate.cohort.criteria import Needs
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Column, Level, One, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.protection.blocks import Estimate
from wardgate_gate.record import Record
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.statistics.base import Draft
from wardgate_gate.statistics.counts import Counts, CountsOutput
from wardgate_gate.statistics.cross_products import CrossProducts, CrossProductsOutput
from wardgate_gate.statistics.forest import Trees, TreesOutput
from wardgate_gate.statistics.moments import Moments, MomentsOutput
from wardgate_gate.statistics.network import Weights, WeightsOutput
from wardgate_gate.statistics.open_sums import OpenSums, OpenSumsOutput
from wardgate_gate.statistics.score_sums import ScoreSums, ScoreSumsOutput
from wardgate_gate.statistics.variances import Variances, VariancesOutput
from wardgate_gate.variables import Category, Number
