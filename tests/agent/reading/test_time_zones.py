"""Windows has no time-zone database where pyarrow looks for one."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from wardgate.reading.cells import Cells


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize(
    ("zone", "hours_ahead"), [("UTC", [0, 0]), ("Europe/Stockholm", [1, 2]), ("-03:30", [-3.5, -3.5])]
)
def test_a_typed_time_keeps_its_local_clock_and_its_offset(unit, zone, hours_ahead):
    moments = [datetime(2024, 1, 31, 23, 30, tzinfo=UTC), datetime(2024, 7, 31, 23, 30, tzinfo=UTC)]
    cells = Cells.of(pa.array([*moments, None], pa.timestamp(unit, zone)))
    known = cells.index[:2]
    assert list(cells.dates.utc_offset[known] / 3600) == hours_ahead and cells.blank[cells.index[2]]
    assert list(cells.dates.seconds[known]) == [
        moment.timestamp() + 3600 * hours for moment, hours in zip(moments, hours_ahead, strict=True)
    ]
