"""Made-up kidney clinics. No number here comes from a patient, and none is fit for clinical use."""

import csv
import io
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import sigmoid

SITE_COLUMN = "hospital"
CAUSES = ("hypertension", "diabetes", "glomerular", "polycystic")
Visit = dict[str, str | float]


@dataclass(frozen=True)
class Hospital:
    name: str
    patients: int
    age: float
    egfr: float
    causes: tuple[float, ...]  # the share of each
    untested: float  # the share without a urine test


HOSPITALS = (
    Hospital("University", 1900, 57, 41, (0.28, 0.30, 0.30, 0.12), 0.03),
    Hospital("Riverside", 1400, 65, 45, (0.30, 0.52, 0.12, 0.06), 0.01),
    Hospital("Northfield", 1000, 71, 47, (0.55, 0.30, 0.10, 0.05), 0.15),
    # It seldom sees polycystic disease, so it hides that level's count.
    Hospital("Harbour", 570, 62, 43, (0.42, 0.40, 0.165, 0.015), 0.08),
    # Small, with mild disease: too few kidneys fail for it to help fit a model of that.
    Hospital("Island", 130, 66, 66, (0.55, 0.35, 0.08, 0.02), 0.04),
    # Too small to release anything alone. Their patients count through the network's totals.
    Hospital("Moor", 9, 68, 44, (0.50, 0.35, 0.10, 0.05), 0.05),
    Hospital("Valley", 7, 60, 46, (0.35, 0.40, 0.15, 0.10), 0.05),
)


def hospitals(seed: int = 0) -> dict[str, list[Visit]]:
    visits = {}
    for number, hospital in enumerate(HOSPITALS):
        rng = np.random.default_rng([seed, number])
        offset = rng.normal(0, 1.5)  # laboratories differ
        patients = (_patient(hospital, f"{hospital.name[0]}{n:04}", offset, rng) for n in range(hospital.patients))
        follow_up_rng = np.random.default_rng([seed, number, 1])
        visits[hospital.name] = [visit for patient in patients for visit in _followed_up(patient, follow_up_rng)]
    return visits


def _followed_up(visits: list[Visit], rng: np.random.Generator) -> list[Visit]:
    """With the time to a first admission to hospital. The new treatment's hazard ratio is 0.7."""
    first = visits[0]
    log_ratio = 0.03 * (float(first["age"]) - 63) + 0.2 * (first["sex"] == "male")
    log_ratio += 0.4 * (first["cause"] == "diabetes") + np.log(0.7) * (first["treatment"] == "new")
    admitted, left = 80 * rng.exponential() / np.exp(log_ratio), min(rng.uniform(36, 80), 60)
    outcome: Visit = {"followed": round(float(min(admitted, left)), 1), "admitted": "yes" if admitted <= left else "no"}
    return [visit | outcome for visit in visits]


def _patient(hospital: Hospital, name: str, offset: float, rng: np.random.Generator) -> list[Visit]:
    cause = CAUSES[rng.choice(len(CAUSES), p=hospital.causes)]
    age = np.clip(rng.normal(hospital.age - 9 * (cause in CAUSES[2:]), 12), 16, 95)
    male, treated = rng.random() < 0.56, rng.random() < 0.45
    albumin = rng.normal(0.6 * (cause in CAUSES[1:3]), 1)
    pressure = np.clip(rng.normal(134 + 0.3 * (age - 63) + 7 * (cause == "hypertension"), 16), 85, 215)
    start = hospital.egfr + offset - 0.2 * (age - 63) + 1.5 * male + rng.normal(0, 10)
    slope = -2.4 + 1.1 * treated - 0.6 * albumin + rng.normal(0, 1)
    failure_log_odds = -1.9 - 0.1 * (start - 45) - 0.55 * (slope + 2) + 0.012 * (pressure - 135)
    failure_log_odds += 0.7 * (cause == "polycystic")
    heart_log_odds = -1.7 + 0.05 * (age - 63) + 0.04 * max(pressure - 140, 0) + 0.9 * (cause == "diabetes")
    heart_log_odds += 0.4 * male + 0.03 * (45 - start)
    traits: Visit = {
        "age": round(age),
        "sex": "male" if male else "female",
        "cause": cause,
        "albuminuria": "" if rng.random() < hospital.untested else f"A{1 + np.searchsorted([-0.3, 0.9], albumin)}",
        "pressure": "" if rng.random() < 0.012 else round(pressure),
        "treatment": "new" if treated else "usual",
        "failure": "yes" if rng.random() < sigmoid(np.asarray(failure_log_odds)) else "no",
        "heart_event": "yes" if rng.random() < sigmoid(np.asarray(heart_log_odds)) else "no",
    }
    later = np.arange(1, rng.integers(3, 7)) * 0.75
    years = np.append(0, later + rng.uniform(-0.2, 0.2, len(later)))
    egfr = np.clip(start + slope * years + rng.normal(0, 3, len(years)), 3, 118)
    visits: list[Visit] = [
        {SITE_COLUMN: hospital.name, "patient": name, "time": round(year, 2), "egfr": round(value, 1), **traits}
        for year, value in zip(years.tolist(), egfr.tolist(), strict=True)
    ]
    # Visits end when the kidneys fail, so only a patient's last can be followed by dialysis.
    return [visit | {"dialysis": traits["failure"] if visit is visits[-1] else "no"} for visit in visits]


def as_csv(visits: list[Visit]) -> bytes:
    out = io.StringIO()
    writer = csv.DictWriter(out, list(visits[0]))
    writer.writeheader()
    writer.writerows(visits)
    return out.getvalue().encode()
