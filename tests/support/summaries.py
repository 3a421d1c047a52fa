"""Summaries straight from the gate's drafts, and the same comparisons by scipy on the raw rows."""

import warnings

import numpy as np
from scipy import stats

from tests.support.cohorts import SECRET, examine, make_cohort, total
from wardgate.api import AnalysisReply, Ask, Category, Design, Number, Replies, Site, summaries
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate_gate.cohort.preparing import prepare


def _reply(drafts, cohort, seed, **options):
    examined = {slot: examine(draft, cohort, seed=seed, **options)[0] for slot, draft in drafts.items()}
    return AnalysisReply(outputs={slot: output for slot, output in examined.items() if output})


def released(cohorts, unit="patients", seed=0):
    """All that passes the gate by site, without the bundles."""
    variables = dict(next(iter(cohorts.values())).variables)
    replies = {
        site: _reply(summaries.drafts(cohort, variables, unit), cohort, f"{seed} {site}")
        for site, cohort in cohorts.items()
    }
    return summaries.gather(Design(variables=variables, sites=tuple(cohorts)), replies, variables, unit)


def site_of(name, cohort, step=1):
    return Site(name, cohort, step, None, np.random.default_rng(0))


def _level_counts(cohort, name):
    missing = cohort.variables[name].missing_code
    return np.bincount(cohort.train.codes(name), minlength=missing)[:missing]


def run_steps(kind, cohorts, *, seed=0, repeat=1, has_members=True, **options):
    """A method and its result, through the real noise, masks and locks, with no workspaces."""
    first = next(iter(cohorts.values()))
    repeated = any(cohort.preparation.repeated for cohort in cohorts.values())
    design = Design(variables=dict(first.variables), sites=tuple(cohorts), repeated=repeated)
    members = tuple(cohorts) if has_members and len(cohorts) > 2 else ()
    method = kind(kind.Options(**options), design.replace(members=members))
    plan, ask = method.plan(), method.start()
    largest = {
        name: int(sum(_level_counts(cohort, name) for cohort in cohorts.values()).argmax())
        for name, variable in first.variables.items()
        if isinstance(variable, Category)
    }
    for step in range(1, plan.exchanges + 1):
        drafts = {site: method.answer(ask.task, site_of(site, cohort, step)).drafts for site, cohort in cohorts.items()}
        replies = Replies()
        if step == 2 and members:
            for slot, draft in drafts[members[0]].items():
                if opened := total(draft, list(cohorts.values()), seed=seed, repeat=repeat, largest=largest):
                    replies.totals[slot], replies.covered[slot] = opened, members
        else:
            shared = {"repeat": repeat, "repeated": repeated, "route": "added" if step == 2 else "site"}
            replies.update({s: _reply(drafts[s], cohort, f"{seed} {s}", **shared) for s, cohort in cohorts.items()})
        if not isinstance(ask := method.combine(ask.state, replies), Ask):
            return method, kind.Result.from_bytes(ask.result.to_bytes())
    raise AssertionError("the method asked for more exchanges than it planned")


def cohorts_of(variables, sites):
    return {site: make_cohort(variables, values) for site, values in sites.items()}


def public_cohorts(shared, name, site_column):
    study = load_study(shared / "studies" / f"{name}.toml")
    extracts = read_by_site(shared / "data" / f"{name}.csv", study, site_column)
    return {site: prepare(extract, study.criteria(site, ()), 11, SECRET) for site, extract in extracts.items()}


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
    counts = [np.bincount(c.train.values[name], minlength=c.variables[name].missing_code + 1) for c in (one, other)]
    table = np.array(counts)
    table = table[:, table.any(axis=0)]
    if table.shape[1] < 2:
        return 0, 1, 0
    test = stats.chi2_contingency(table, correction=False)
    return test.statistic, test.pvalue, np.sqrt(test.statistic / table.sum())


def paper_degree(tests, is_number):
    """Equation 9, from each feature's (statistic, p, effect) or None, over the features that have one."""
    total = 0
    for kind in (True, False):
        its = [test for test, flag in zip(tests, is_number, strict=True) if test and flag == kind]
        effects = [abs(effect) for _, p, effect in its if p < 0.05 / len(tests)]
        total += sum(1 + effect / max(effects) for effect in effects)
    return total / (2 * sum(test is not None for test in tests))


def scipy_degree(one, other):
    tests = [scipy_test(one, other, name) for name in one.variables]
    return paper_degree(tests, [isinstance(variable, Number) for variable in one.variables.values()])
