"""How well a coordinator who knows everyone else can guess a fact about one patient."""

import numpy as np

from tests.support.cohorts import context_of, examine, roomy_slot, total

MAX_RIGHT, MAX_EXACT = 0.70, 0.5


def share_right(read, truths, draws, *, unless_under=0):
    """`read(world, seed)` is the attack's figure in world 0 or 1, whose true values it knows. It guesses the nearer.

    It stops once the share must end under `unless_under`, and then counts every remaining guess as right.
    """
    assert truths[0] != truths[1], "the attack must work without the gate"
    right = draws
    for seed in range(draws):
        world = seed % 2
        figure = read(world, seed)
        own, other = (abs(figure - truths[which]) for which in (world, 1 - world))
        right -= 0.5 if own == other else float(not own < other)
        if right / draws < unless_under:
            break
    return right / draws


def assert_fails(read, truths, draws=600):
    """Within two standard errors of the limit, since the draws are few."""
    limit = MAX_RIGHT + 2 * np.sqrt(0.21 / draws)
    assert share_right(read, truths, draws, unless_under=limit) <= limit


def without_the_gate(draft, cohorts, slot=None, route="added", **options):
    """The statistic's output with its true sums, over these cohorts together."""
    from wardgate_gate.protection.blocks import Figures, Layout

    computed = [draft.blocks(context_of(one, slot or roomy_slot(draft), route=route, **options)) for one in cohorts]
    template, layout = computed[0][0], Layout.of(computed[0][1])
    values = np.sum([np.concatenate([block.sums for block in blocks]) for _, blocks in computed], axis=0)
    states = ("exact",) * len(layout.names)
    return template.replace(
        figures=Figures(names=layout.names, sizes=layout.sizes, states=states, values=values, variances=0 * values)
    )


def released(route, draft, cohorts, seed, slot=None, **options):
    """By site from the first cohort, or in total from all. It must really leave, or the attack would prove nothing."""
    if route == "total":
        output = total(draft, cohorts, slot, seed=seed, **options)
    else:
        output, rules = examine(draft, cohorts[0], slot, seed=seed, route="added", **options)
        assert not rules
    assert output is not None
    return output


def best_cut(figures):
    """The share right of the best threshold. Even draws are of one world, and odd ones of the other."""
    is_odd = np.arange(len(figures)) % 2
    return max(max(right, 1 - right) for right in ((figures > figures[:, None]) == is_odd).mean(axis=1))
