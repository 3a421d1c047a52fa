"""Every kind of draft. Nothing else can be handed to the gate, and only their outputs can leave it."""

from functools import lru_cache, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, TypeAdapter

from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cox import Cox
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.evaluation import Scores
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.forest import Trees
from wardgate_gate.statistics.gradients import Gradients
from wardgate_gate.statistics.mixed import MixedSums
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.survival import LifeTable
from wardgate_gate.statistics.variances import Variances

KINDS: tuple[type[Draft], ...] = (
    Counts,
    Cox,
    CrossProducts,
    Flow,
    Gradients,
    MixedSums,
    LifeTable,
    Moments,
    OpenSums,
    Regression,
    Scores,
    Variances,
    Weights,
    ScoreSums,
    Trees,
)

if TYPE_CHECKING:
    AnyDraft = Draft
    AnyOutput = Output
else:
    AnyDraft = Annotated[reduce(or_, KINDS), Field(discriminator="kind")]
    AnyOutput = Annotated[reduce(or_, (kind.output_type for kind in KINDS)), Field(discriminator="kind")]

_MAX_CACHED_BYTES = 2**16
_DRAFTS: TypeAdapter[Draft] = TypeAdapter(AnyDraft, config={"defer_build": True})


def parse_draft(text: str | bytes) -> Draft:
    """A small one is parsed once, since a rehearsal's sites hand over the same."""
    return (_parse if len(text) < _MAX_CACHED_BYTES else _parse.__wrapped__)(text)


@lru_cache(maxsize=64)
def _parse(text: str | bytes) -> Draft:
    return _DRAFTS.validate_json(text, strict=True)
