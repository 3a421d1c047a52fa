"""What a kit is made of: its software bill of materials, and its licence notices."""

import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from kit_build import PACKAGING, BuildError
from kit_build.wheels import distribution_of
from wardgate_kit.checksums import file_hash

_LICENCE_FILE = re.compile(
    r"(?i)\.dist-info/licenses/.*[^/]$|(^|/)(licen[cs]e|copying|notice|third-party-programs)(?![^/]*\.pyi?$)[^/]*$"
)


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    purl: str
    sha256: str  # of the package as it was downloaded
    licence: str
    texts: tuple[str, ...]


def texts_of(files: Iterable[bytes]) -> tuple[str, ...]:
    """Without the copies for word processors that some packages put beside the plain text."""
    files = list(files)
    plain = [data for data in files if b"\0" not in data and not data.startswith(b"{\\rtf")]
    if files and not plain:
        raise BuildError("A package has its licence only as a binary file. Add it as text to packaging/licences.")
    return tuple(dict.fromkeys(data.decode("utf-8", "replace").replace("\r\n", "\n").strip() for data in plain))


def component_of(wheel: Path) -> Component:
    about = distribution_of(wheel).metadata
    with zipfile.ZipFile(wheel) as archive:
        texts = texts_of(archive.read(name) for name in archive.namelist() if _LICENCE_FILE.search(name))
    classified = [line.split(" :: ")[-1] for line in about.get_all("Classifier", []) if line.startswith("License ::")]
    (stated,) = about.get_all("License-Expression") or about.get_all("License") or [""]
    licence = stated if stated and "\n" not in stated else ", ".join(classified)
    name, version = canonicalize_name(about["Name"]), about["Version"]
    purl = f"pkg:pypi/{name}@{version.replace('+', '%2B')}"
    return Component(name, version, purl, file_hash(wheel), licence, texts)


def bill_of_materials(components: Sequence[Component]) -> str:
    """CycloneDX. The first component is the application."""
    application, *libraries = (
        {
            "type": "library",
            "bom-ref": one.purl,
            "name": one.name,
            "version": one.version,
            "purl": one.purl,
            "hashes": [{"alg": "SHA-256", "content": one.sha256}],
            "licenses": [{"license": {"name": one.licence}}] if one.licence else [],
        }
        for one in components
    )
    head = {"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1}
    about = {"component": application | {"type": "application"}}
    return json.dumps(head | {"metadata": about, "components": libraries}, indent=1)


def notices(components: Sequence[Component], inside_torch: Sequence[Component] = ()) -> str:
    sections = [(PACKAGING / "notices.txt").read_text("utf-8")]
    sections += [f"{one.name} {one.version}: {one.licence or 'no licence named'}" for one in components]
    titled = [(f"{one.name} {one.version}", text) for one in components for text in one.texts]
    titled += [(f"Inside torch: {one.name}", text) for one in inside_torch for text in one.texts]
    # Qt's wheels carry no licence text.
    titled += [(f"Qt: {path.stem}", path.read_text("utf-8")) for path in sorted(PACKAGING.glob("licences/*.txt"))]
    sections += [f"\n{'=' * 100}\n{title}\n{'=' * 100}\n{text}" for title, text in titled]
    return "\n".join(sections) + "\n"
