import numpy as np
import pytest
from pydantic import ValidationError

from tests.support.forests import forest_of, walk
from wardgate_gate.cohort.rows import FOLDS, Rows
from wardgate_gate.models import forest_paths
from wardgate_gate.models.blend import Blend, OutOfFold
from wardgate_gate.models.forest import MAX_DEPTH, MAX_NODES, Forest
from wardgate_gate.variables import Category, Number

VARIABLES = {
    "x": Number(range=(0, 1), grid=6),
    "fine": Number(range=(0, 1), grid=250),
    "kind": Category(levels=("a", "b", "c")),
    "grade": Category(levels=("a", "b", "c", "d"), ordered=True),
}


def random_rows(rng, size):
    values = {name: np.where(rng.random(size) < 0.2, np.nan, rng.random(size)) for name in ("x", "fine")}
    values |= {name: rng.integers(n, size=size).astype(np.uint8) for name, n in (("kind", 4), ("grade", 5))}
    return Rows.of(VARIABLES, values)


def random_forest(rng, trees):
    def tree(depth):
        if not depth or rng.random() < 0.2:
            return rng.normal()
        name = str(rng.choice(list(VARIABLES)))
        cut = rng.integers(251 if name == "fine" else 8)
        return (name, cut, tree(depth - 1), tree(depth - 1), rng.random() < 0.5)

    return forest_of(*(tree(rng.integers(5)) for _ in range(trees)), base=rng.normal())


def walked(forest, rows):
    paths = [[list(walk(forest, rows, row, root)) for root in forest.roots] for row in range(len(rows))]
    scores = [forest.base + sum(forest.value[path[-1]] for path in its) for its in paths]
    return np.array(scores), np.bincount([n for its in paths for path in its for n in path], minlength=len(forest.left))


@pytest.mark.parametrize(("trees", "size"), [(0, 5), (1, 1), (3, 0), (2, 63), (9, 64), (30, 200)])
def test_scores_and_sizes_are_those_of_walking_each_tree(monkeypatch, trees, size):
    monkeypatch.setattr(forest_paths, "_ROWS_AT_ONCE", 128)
    rng = np.random.default_rng(trees)
    forest, rows = random_forest(rng, trees), random_rows(rng, size)
    scores, sizes = walked(forest, rows)
    assert forest.raw(rows) == pytest.approx(scores, abs=1e-12)
    assert forest.sizes(rows).tolist() == sizes.tolist()
    assert forest.rebuilt(forest.roots[::-1]).raw(rows) == pytest.approx(scores, abs=1e-12)


def test_a_blend_is_the_weighted_sum_of_its_members_whatever_rows_are_scored_together():
    rng = np.random.default_rng(0)
    rows, forests = random_rows(rng, 150), [random_forest(rng, 8) for _ in range(2 + FOLDS)]
    each = [walked(forest, rows)[0] for forest in forests]
    members = (forests[0], OutOfFold(members=tuple(forests[2:])), forests[1], forests[0])
    blend = Blend(members=members, weights=[0.5, 2, -1, 0.25], intercept=3)
    out_of_fold = np.array(each[2:])[rows.fold, np.arange(len(rows))]
    assert blend.raw(rows) == pytest.approx(3 + 0.75 * each[0] + 2 * out_of_fold - each[1], abs=1e-12)
    assert blend.replace(weights=[0, 0, 1, 0]).raw(rows) == pytest.approx(3 + each[1], abs=1e-12)
    assert blend.raw(rows.take(np.array([77]))) == blend.raw(rows)[77]
    assert Blend.from_bytes(blend.to_bytes()).raw(rows).tolist() == blend.raw(rows).tolist()


def test_a_crafted_forest_is_refused_before_it_is_used():
    tree = 0.0
    for _ in range(MAX_DEPTH):
        tree = ("x", 1, 0.0, tree)
    sound, many = forest_of(tree), np.zeros(MAX_NODES + 1, int)
    with pytest.raises(ValidationError, match="splits deep"):
        forest_of(("x", 1, 0.0, tree))
    with pytest.raises(ValidationError, match="at most 131072 nodes"):
        sound.replace(roots=np.arange(many.size), feature=many - 1, cut=many, missing_left=many, left=many, value=many)
    for change in ("left", sound.left * 0), ("roots", [0, 0]), ("cut", sound.cut + 999), ("value", sound.value + 1e300):
        with pytest.raises(ValidationError):
            sound.replace(**dict([change]))
    with pytest.raises(ValidationError, match="names no feature"):
        sound.replace(features=())
    most = many[1:]
    large = Forest(
        features=(),
        base=0,
        roots=np.arange(most.size),
        feature=most - 1,
        cut=most,
        missing_left=most,
        left=most,
        value=most,
    )
    with pytest.raises(ValidationError, match="nodes together"):
        Blend(members=(large,) * 33, weights=np.ones(33))


@pytest.mark.parametrize("size", [1, 2, 65, 255])
def test_a_few_rows_get_every_digit_that_they_would_among_many(size):
    rng = np.random.default_rng(size)
    blend = Blend(members=tuple(random_forest(rng, 300) for _ in range(5)), weights=rng.normal(size=5))
    rows = random_rows(rng, 700)
    assert blend.raw(rows.take(np.arange(size))).tolist() == blend.raw(rows)[:size].tolist()
