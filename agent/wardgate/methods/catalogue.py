"""Which methods are installed, found without importing any of them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

from wardgate.study.design import suggestion
from wardgate_gate.errors import Refusal


@dataclass(frozen=True)
class Plugin:
    method: str
    module: str
    distribution: metadata.Distribution

    @property
    def built_in(self) -> bool:
        return self.distribution.name == "wardgate"

    def files(self) -> dict[str, Path]:
        """All that it installed, and all that now lies in its package, by relative name."""
        files = {str(file): Path(file.locate()) for file in self.distribution.files or ()}
        spec = util.find_spec(self.module.partition(".")[0])
        if spec and spec.origin and not spec.submodule_search_locations:
            files[Path(spec.origin).name] = Path(spec.origin)
        for folder in map(Path, spec.submodule_search_locations or () if spec else ()):
            files |= {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*")}
        return {name: path for name, path in sorted(files.items()) if path.is_file() and _is_covered(name)}

    def hash(self) -> str:
        """The same at every site that installed the same wheel."""
        hashes = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in self.files().items()}
        return hash_of_files(self.method, self.module, hashes)


def hash_of_files(method: str, module: str, hashes: Mapping[str, str]) -> str:
    """`hashes` has each file's own, by relative name."""
    total = hashlib.sha256(f"{method} {module}\n".encode())
    for name in sorted(filter(_is_covered, hashes)):
        total.update(f"{name} {hashes[name]}\n".encode())
    return total.hexdigest()


def _is_covered(name: str) -> bool:
    """Installers write the others differently at each site."""
    return not any(part in name for part in (".dist-info/", "__pycache__/", "../"))


def installed() -> list[Plugin]:
    points = metadata.entry_points(group="wardgate")
    return sorted((Plugin(p.name, p.module, p.dist) for p in points if p.dist), key=lambda plugin: plugin.method)


def find(method: str) -> Plugin:
    plugins = installed()
    found = [plugin for plugin in plugins if plugin.method == method]
    if not found:
        advice = suggestion(method, (plugin.method for plugin in plugins))
        raise Refusal(f"No method called {method!r} is installed. {advice} An outside method needs its plugin.")
    if len(found) > 1:
        names = " and ".join(plugin.distribution.name for plugin in found)
        raise Refusal(f"Both {names} provide a method called {method!r}. Remove one of them.")
    return found[0]
