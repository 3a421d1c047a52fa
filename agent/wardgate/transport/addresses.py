"""Each contact's email address."""

from collections.abc import Iterable, Sequence

from wardgate.display.wording import MAX_NAMES, listed
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.party import Party
from wardgate.rounds.site import SiteStudy
from wardgate.transport.mail import check_address

_KIND = "email address/1"


def set_address(workspace: Party, contact: str, address: str) -> None:
    """An empty address removes it."""
    workspace.contacts.named([contact])  # refuses a name that is not pinned
    address = address.strip()
    if address:
        workspace.store.put(_KIND, contact.casefold(), check_address(address).encode())
    else:
        workspace.store.delete(_KIND, contact.casefold())


def addresses(workspace: Party, contacts: Iterable[str]) -> dict[str, str]:
    """Of those who have one."""
    stored = ((contact, workspace.store.get(_KIND, contact.casefold())) for contact in contacts)
    return {contact: address.decode() for contact, address in stored if address}


def recipients(workspace: Party, study: str, kind: str) -> tuple[list[str], str]:
    """The addresses of those for whom a bundle of this kind is meant, and a sentence on any that are lacking."""
    if kind in ("reply", "notice"):
        contacts = [SiteStudy(workspace, study).coordinator.name]
    else:
        lines = CoordinatedStudy(workspace, study).status().sites
        contacts = [line.site for line in lines if line.state not in ("declined", "withdrew")]
    return addresses_of(workspace, [contact for contact in contacts if contact != workspace.name])


def addresses_of(workspace: Party, contacts: Sequence[str]) -> tuple[list[str], str]:
    known = addresses(workspace, contacts)
    unknown = listed((contact for contact in contacts if contact not in known), MAX_NAMES)
    advice = f"Add the address of {unknown} yourself: none is kept under Contacts." if unknown else ""
    return list(known.values()), advice
