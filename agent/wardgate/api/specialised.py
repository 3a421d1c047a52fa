"""The drafts, outputs and models that each serve one family of methods, as `api.specialised`."""

from wardgate.display.blocks import AtRisk
from wardgate_gate.cohort.rows import FOLDS
from wardgate_gate.models import random_effects
from wardgate_gate.models.blend import Blend, Model, OutOfFold
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.models.predictor import Baseline, Link
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.protection.influence import shares_of_scores
from wardgate_gate.protection.memorisation import auc
from wardgate_gate.statistics.cox import Cox, CoxOutput, Hazards
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.gradients import Gradients, GradientsOutput, means, targets
from wardgate_gate.statistics.mixed import Clipping, MixedOutput, MixedSums
from wardgate_gate.statistics.mixed_weights import RandomEffects
from wardgate_gate.statistics.network import MAX_PULL, MAX_WEIGHTS
from wardgate_gate.statistics.regression import Regression, RegressionOutput
from wardgate_gate.statistics.survival import FollowUp, LifeTable, LifeTableOutput
