"""Every kind of draft, and of output. Nothing else can be handed to the gate, or leave it."""

from typing import Annotated

from pydantic import Field

from wardgate_gate.drafts.counts import Counts, CountsOutput
from wardgate_gate.drafts.cross_products import CrossProducts, CrossProductsOutput
from wardgate_gate.drafts.forest import Trees, TreesOutput
from wardgate_gate.drafts.moments import Moments, MomentsOutput, Variances, VariancesOutput
from wardgate_gate.drafts.network import Weights, WeightsOutput
from wardgate_gate.drafts.score_sums import ScoreSums, ScoreSumsOutput
from wardgate_gate.drafts.scores import Scores
from wardgate_gate.scoring.sheets import ScoresOutput

AnyDraft = Annotated[
    Counts | Moments | Variances | CrossProducts | Weights | Trees | ScoreSums | Scores, Field(discriminator="kind")
]
AnyOutput = Annotated[
    CountsOutput
    | MomentsOutput
    | VariancesOutput
    | CrossProductsOutput
    | WeightsOutput
    | TreesOutput
    | ScoreSumsOutput
    | ScoresOutput,
    Field(discriminator="kind"),
]
