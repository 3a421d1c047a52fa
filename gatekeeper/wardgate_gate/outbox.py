"""What a coordinator sends. It is made from the study and from replies that have already passed a gate."""

from collections.abc import Sequence
from typing import Literal

from wardgate_gate.trust.identity import Card, Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.sealing import Sealed, seal


def send_to_sites(
    identity: Identity,
    ledger: Ledger,
    sites: Sequence[Card],
    message: bytes,
    *,
    kind: Literal["invitation", "task", "results"],
    study: str,
    study_hash: str,
    exchange: int,
) -> Sealed:
    if kind not in ("invitation", "task", "results"):
        raise ValueError("only the site's desk seals a reply")
    sealed = seal(identity, sites, message, kind=kind, study=study, study_hash=study_hash, exchange=exchange)
    ledger.append(f"{kind} sent", study=study, exchange=exchange, bundle=sealed.reference, sites=len(sites))
    return sealed
