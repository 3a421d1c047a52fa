"""Values that a file holds once, and that belong to several of a patient's rows."""

import numpy as np

from wardgate.reading.converting import is_known
from wardgate.reading.hashing import mix
from wardgate.reading.scanning import Scan
from wardgate.study.variables import Spec
from wardgate_gate.arrays import Array


def carry(values: Array, spec: Spec, rows: Array, group: Array) -> None:
    """Fill the gaps among these rows from the others in their group, where those agree. Groups count from 0."""
    theirs = values[rows]
    known = is_known(theirs, spec)
    if known.all():
        return
    lowest, highest = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    np.minimum.at(lowest, group[known], theirs[known].astype(float))
    np.maximum.at(highest, group[known], theirs[known].astype(float))
    gaps = ~known & (lowest == highest)[group]
    values[rows[gaps]] = lowest[group[gaps]]


def fold_forms(scan: Scan) -> int:
    """Make one row of each visit in a REDCap export. Gives how many rows are then left over, and dropped.

    A form that does not repeat is carried to the repeating rows of its event, and to all of the record's rows if
    only one event has it.
    """
    if scan.forms is None:
        return 0
    rows = np.flatnonzero(~scan.dropped)
    key = scan.at_site(scan.forms["record"])[rows]
    event, form, repeats = (scan.forms[field][rows] for field in ("event", "form", "repeats"))
    _, first_rows, record = np.unique(key, return_index=True, return_inverse=True)
    visit = np.unique(mix(key) + event, return_inverse=True)[1]
    of_instance, of_event = np.zeros((2, len(rows)), bool)  # the rows of the forms that make a visit
    carried = []
    # REDCap fills its own columns in every row, so they do not tell which rows are visits.
    roles = {at: role for role, at in scan.redcap.own.items()}
    own = {name: roles[converter.at] for name, converter in scan.converters.items() if converter.at in roles}
    for name, spec in scan.request.variables.items():
        if spec.inputs or spec.fixed or name in own:
            continue
        known = is_known(scan.values[name][rows], spec)
        if (known & repeats).any():
            of_instance |= np.isin(form, form[known])
            continue
        if name in scan.converters and scan.converters[name].blank_rows:
            known = ~repeats
        if len(np.unique(event[known])) <= 1 and np.bincount(record[known]).max(initial=0) <= 1:
            carry(scan.values[name], spec, rows, record)
            carried += [name] if known.any() else []
        else:
            carry(scan.values[name], spec, rows, visit)
            of_event |= np.isin(form, form[known])
    if "event" in own.values() and not (of_instance | of_event).any():
        of_event = ~repeats
    kept = of_instance | (of_event & ~np.isin(visit, visit[of_instance]))
    kept[first_rows[~np.isin(record[first_rows], record[kept])]] = True
    if carried and len(first_rows) < len(rows):
        cause = f"Each REDCap record has at most one value of {', '.join(carried)}."
        scan.log.add("carried", "", "", cause, "It was taken to hold in all of the record's rows.")
    scan.dropped[rows[~kept]] = True
    return int(np.count_nonzero(~kept))
