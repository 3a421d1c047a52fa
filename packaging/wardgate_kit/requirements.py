"""Whether a set of packages is complete."""

from collections.abc import Mapping, Sequence
from importlib.metadata import Distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def unmet(distributions: Sequence[Distribution], markers: Mapping[str, str] | None = None) -> list[str]:
    """`markers` describes another system than this one."""
    present = {canonicalize_name(one.name): one for one in distributions}
    wanted = [(name, "") for name in present]
    problems = []
    for name, extra in wanted:  # the list grows as extras are asked for
        for need in map(Requirement, present[name].requires or ()):
            if need.marker and not need.marker.evaluate({**(markers or {}), "extra": extra}):
                continue
            other = canonicalize_name(need.name)
            if other in present and need.specifier.contains(present[other].version, prereleases=True):
                wanted += [(other, its) for its in need.extras if (other, its) not in wanted]
            else:
                problems.append(f"{name} needs {need.name}{need.specifier}")
    return list(dict.fromkeys(problems))
