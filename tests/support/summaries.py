"""Summaries straight from the gate's drafts, and the same comparisons by scipy on the raw rows."""

import warnings

import numpy as np
from scipy import stats

from tests.support.cohorts import SECRET, examine, make_cohort
from wardgate.api import AnalysisReply, Design, Number, summaries
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate_gate.cohort.preparing import prepare


def released(cohorts, unit="patients"):
    """All that passes the gate, without the bundles."""
    variables = dict(next(iter(cohorts.values())).variables)
    replies = {}
    for site, cohort in cohorts.items():
        examined = {slot: examine(draft, cohort) for slot, draft in summaries.drafts(cohort, variables, unit).items()}
        replies[site] = AnalysisReply(outputs={slot: out for slot, (out, broken) in examined.items() if not broken})
    return summaries.gather(Design(variables=variables, sites=tuple(cohorts)), replies, variables, unit)


def cohorts_of(variables, sites):
    return {site: make_cohort(variables, values) for site, values in sites.items()}


def public_cohorts(shared, name, site_column):
    study = load_study(shared / "studies" / f"{name}.toml")
    extracts = read_by_site(shared / "data" / f"{name}.csv", study, site_column)
    return {site: prepare(extract, study.criteria(site, ()), 11, SECRET) for site, extract in extracts.items()}


def common_levels(*groupings):
    joined = []
    for group in (set(group) for groups in groupings for group in groups):
        touching = [other for other in joined if other & group]
        joined = [other for other in joined if other not in touching] + [group.union(*touching)]
    return [sorted(group) for group in joined]


def scipy_test(one, other, name):
    """The statistic, p and effect between two cohorts, or None where there is nothing to compare."""
    sides = [cohort.train.values[name][~cohort.train.lacks(name)] for cohort in (one, other)]
    if not all(map(len, sides)):
        return None
    if isinstance(one.variables[name], Number):
        with warnings.catch_warnings(action="ignore"):
            test = stats.ttest_ind(*sides, equal_var=False)
        pooled = sum(((side - side.mean()) ** 2).sum() for side in sides) / (sum(map(len, sides)) - 2)
        return test.statistic, test.pvalue, (sides[0].mean() - sides[1].mean()) / np.sqrt(pooled)
    levels = common_levels(one.groups(name), other.groups(name))
    counts = [np.bincount(c.train.values[name], minlength=c.variables[name].missing_code + 1) for c in (one, other)]
    table = np.array([[side[group].sum() for group in levels] for side in counts])
    table = table[:, table.any(axis=0)]
    if table.shape[1] < 2:
        return None
    test = stats.chi2_contingency(table, correction=False)
    return test.statistic, test.pvalue, np.sqrt(test.statistic / table.sum())


def paper_degree(tests, is_number):
    """Equation 9, from each feature's (statistic, p, effect) or None."""
    total = 0
    for kind in (True, False):
        its = [test for test, flag in zip(tests, is_number, strict=True) if test and flag == kind]
        effects = [abs(effect) for _, p, effect in its if p < 0.05 / len(tests)]
        total += sum(1 + effect / max(effects) for effect in effects)
    return total / (2 * len(tests))


def scipy_degree(one, other):
    tests = [scipy_test(one, other, name) for name in one.variables]
    return paper_degree(tests, [isinstance(variable, Number) for variable in one.variables.values()])
