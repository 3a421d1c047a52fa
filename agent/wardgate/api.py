"""All that a method plugin imports."""

from wardgate import evaluation, summaries
from wardgate.blocks import (
    AtRisk,
    Bars,
    Block,
    Boxes,
    Figure,
    Guide,
    Heatmap,
    Line,
    Mark,
    Panel,
    Points,
    Steps,
    Table,
    Text,
)
from wardgate.methods.contract import Adapted, Answer, Ask, Comparison, Done, Method, Nothing, Site, hookimpl
from wardgate.methods.design import CategoryName, Design, NumberName, VariableName, suggestion
from wardgate_gate.arrays import Array, Floats, Integers, sigmoid
from wardgate_gate.cohort.criteria import Needs, Part
from wardgate_gate.cohort.frozen import Cohort, Unit
from wardgate_gate.cohort.rows import FOLDS, Rows
from wardgate_gate.statistics.base import THIN_CLASS, TOO_FEW, TOO_RICH, Draft
from wardgate_gate.statistics.counts import Counts, CountsOutput
from wardgate_gate.statistics.cross_products import CrossProducts, CrossProductsOutput, Residuals, Weighting
from wardgate_gate.statistics.fitted import auc
from wardgate_gate.statistics.forest import Trees, TreesOutput, patient_thresholds
from wardgate_gate.statistics.moments import Moments, MomentsOutput, Variances, VariancesOutput
from wardgate_gate.statistics.network import Weights, WeightsOutput
from wardgate_gate.statistics.network_curvature import Curvature
from wardgate_gate.statistics.network_sample import Response, Sample
from wardgate_gate.statistics.network_support import learnable_inputs, movable
from wardgate_gate.statistics.score_sums import ScoreSums, ScoreSumsOutput
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import reason_for
from wardgate_gate.models.blend import Blend, Model, OutOfFold
from wardgate_gate.models.columns import Column, Level, One, Product, Spline, Value, build
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Link, Predictor
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.record import Record
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.variables import Category, Number
from wardgate_gate.words import counted
