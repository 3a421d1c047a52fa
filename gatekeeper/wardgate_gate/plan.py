"""The plan that a site accepts: the bound on all that an analysis may ever draft."""

from typing import Annotated, Literal

from pydantic import Field

from wardgate_gate.cohort.criteria import Needs
from wardgate_gate.record import Record

MOST_EXCHANGES = 100
Kind = Literal["counts", "moments", "variances", "cross-products", "score-sums", "network", "forest", "scores"]


class Slot(Record):
    """Room for one draft in each of its exchanges."""

    kind: Kind
    purpose: str  # plain words for the invitation and the review
    variables: tuple[str, ...]  # all that the draft may use
    exchanges: tuple[int, ...] | None = None  # of the analysis, from 1; None is every one
    required: bool = True  # whether the site sits out when this draft cannot leave
    size: int = 1  # the most variances, matrices, trees, scored models, or sets of a network's weights
    shape: tuple[int, ...] = ()  # a network's widths; the most columns and totals of sums; a tree's most leaves


class Plan(Record):
    """Made from the options and the study alone, before any data is attached."""

    slots: dict[str, Slot]
    exchanges: Annotated[int, Field(ge=1, le=MOST_EXCHANGES)]  # the most, evaluation included
    needs: Needs = Needs()
