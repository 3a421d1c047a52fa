"""The arithmetic, against scikit-learn, torch's own optimisers, and update rules worked separately."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from wardgate_gate.statistics.network_sample import Response, Sample

from tests.plugins.fedavg.driving import method_of, run
from tests.plugins.fedavg.studies import OUTCOMES, curved, extracts_of, fedmann_pair, regression
from wardgate_fedavg.comparing import pooled_fit
from wardgate_fedavg.descent import Descent

EXACT = {"ridge": 0, "tolerance": 0, "max_rounds": 8}
ONE_BATCH = {"optimiser": "sgd", "batch_size": 10_000, "weight_decay": 0}


def scikit_learn(model, extracts, equal=False):
    """Coefficients in the data's own units, by term and level."""
    sites = [extract.values for extract in extracts.values()]
    x = np.vstack([np.column_stack([v["age"], v["dose"], v["score"], v["stage"] == 1, v["stage"] == 2]) for v in sites])
    y = np.concatenate([v["y"] for v in sites])
    shares = np.concatenate([np.full(len(v["y"]), 1 / len(v["y"]) if equal else 1) for v in sites])
    solver = {"solver": "newton-cholesky", "tol": 1e-10}
    fitters = {"linear": LinearRegression(), "poisson": PoissonRegressor(alpha=0, **solver)}
    fit = fitters.get(model, LogisticRegression(C=np.inf, **solver)).fit(x, y, sample_weight=shares)
    table = np.column_stack([np.atleast_1d(fit.intercept_), np.atleast_2d(fit.coef_)])
    return (table[1:] - table[0] if model == "multinomial" else table).ravel()


def estimates(done):
    found = done.method.summarise(done.result)["coefficients"]
    return [one["estimate"] for one in found if not one["term"].endswith("[missing]")]


@pytest.mark.parametrize("model", OUTCOMES)
@pytest.mark.parametrize("sites", ["one", "identical", "different"])
def test_each_regression_converges_to_scikit_learns_fit(model, sites):
    study, extracts = regression(3, model, (300, 900, 2000) if sites == "different" else (600,), shift=0.8)
    if sites == "identical":
        extracts = dict.fromkeys("ABC", extracts["Site 0"])
    assert estimates(run(study, extracts, **EXACT)) == pytest.approx(scikit_learn(model, extracts), rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("model", OUTCOMES)
def test_plain_averaging_converges_to_it_too(model):
    study, extracts = regression(3, model)
    study = study.replace(
        variables=study.variables | {"dose": study.variables["dose"].replace(center=400.0, scale=100.0)}
    )
    steps = {"epochs": 400, "batch_size": 1000, "learning_rate": 0.05, "weight_decay": 0, "learning_rate_factor": 0.3}
    twins = extracts_of(study, dict.fromkeys("AB", extracts["Site 0"].values))
    found = estimates(run(study, twins, max_rounds=2, **steps))
    assert found == pytest.approx(scikit_learn(model, extracts), rel=0.01, abs=1e-4)


def test_equal_weights_converge_to_the_fit_that_weighs_sites_equally():
    study, extracts = regression(4, "logistic", (200, 2000), shift=1)
    found = estimates(run(study, extracts, weighting="equal", **EXACT))
    assert found == pytest.approx(scikit_learn("logistic", extracts, equal=True), rel=2e-3, abs=1e-5)


def test_the_default_penalty_does_not_depend_on_a_numbers_declared_range():
    study, extracts = regression(5, "logistic", (500, 700))
    assert estimates(run(study, extracts))[2] == pytest.approx(scikit_learn("logistic", extracts)[2], rel=0.02)


@pytest.mark.parametrize("model", OUTCOMES)
def test_steps_and_the_gates_gradient_match_torchs_autograd_and_adam(model):
    import torch

    study, extracts = regression(0, model, (300,))
    cohort = run(study, extracts, max_rounds=1).cohorts[0]
    layout = method_of(study, extracts, model="mlp", hidden=(4, 3)).layout
    link = "log" if model == "poisson" else layout.link
    sample, start = Sample.of(cohort, "y", link, layout.inputs), layout.blank.with_flat(layout.first_weights())
    blocks = [torch.tensor(block, requires_grad=True) for block in start.blocks(start.flat)]
    x, y, functional = torch.tensor(sample.design), torch.tensor(sample.target), torch.nn.functional

    def loss(rows):
        signal = x[rows]
        for depth, block in enumerate(blocks):
            signal = functional.linear(signal.relu() if depth else signal, block[:, :-1], block[:, -1])
        return {
            "logit": functional.binary_cross_entropy_with_logits,
            "softmax": functional.cross_entropy,
            "log": functional.poisson_nll_loss,
            "identity": lambda raw, target: functional.mse_loss(raw, target) / 2,
        }[link](signal, y[rows])

    gradient = torch.cat([one.ravel() for one in torch.autograd.grad(300 * loss(np.arange(300)), blocks)])
    assert Response(sample, start).gradient == pytest.approx(gradient.numpy())
    adam, rng = torch.optim.Adam(blocks, lr=0.01, weight_decay=0.001), np.random.default_rng(1)
    for _ in range(3):
        for rows in np.array_split(rng.permutation(300), 5):
            adam.zero_grad()
            loss(rows).backward()
            adam.step()
    steps = Descent(epochs=3, batch_size=64, rate=0.01, adam=True, decay=np.full(layout.size, 0.001))
    ours = steps.run(sample, start, np.ones(layout.size, bool), np.random.default_rng(1))
    assert ours == pytest.approx(np.concatenate([block.detach().numpy().ravel() for block in blocks]), abs=1e-9)


class ByHand:
    """Two sites' logistic losses on two numbers, with the weights in the order score, age, intercept."""

    options = {"predictors": ("score", "age"), "missing": "impute", "epochs": 5, "max_rounds": 3, **ONE_BATCH}

    def __init__(self):
        self.study, self.extracts = regression(2, "logistic", (150, 450), shift=1.5)
        self.sites = [extract.values for extract in self.extracts.values()]

    @staticmethod
    def gradient(site, w):
        x = np.column_stack([site["score"], (site["age"] - 60) / 10, np.ones(len(site["y"]))])
        return x.T @ (1 / (1 + np.exp(-x @ w)) - site["y"]) / len(x)

    def local(self, shared, direction, rate=0.1):
        ends = []
        for position, site in enumerate(self.sites):
            w = shared
            for _ in range(5):
                w = w - rate * direction(self.gradient(site, w), w, position)
            ends.append(w)
        return np.array(ends)

    def rounds(self, **options):
        return run(self.study, self.extracts, **self.options | options).result


def test_both_weightings_come_from_the_same_replies():
    case = ByHand()
    first, ends = case.rounds().rounds[0], case.local(np.zeros(3), lambda g, w, _: g)
    assert first.weights == pytest.approx([0.25, 0.75] @ ends, abs=1e-5)
    assert first.reweighted == pytest.approx(ends.mean(axis=0), abs=1e-5)
    assert case.rounds(weighting="equal").rounds[0].weights == pytest.approx(first.reweighted)


def test_fedprox_follows_its_update_rule():
    case, shared = ByHand(), np.zeros(3)
    for found in case.rounds(proximal=2).rounds:
        shared = [0.25, 0.75] @ case.local(shared, lambda g, w, _, start=shared: g + 2 * (w - start))
        assert found.weights == pytest.approx(shared, abs=1e-5)


def test_mime_lite_follows_its_update_rule():
    case, shared, momentum = ByHand(), np.zeros(3), np.zeros(3)
    for found in case.rounds(momentum=0.7).rounds:
        ends = case.local(shared, lambda g, w, _, m=momentum: 0.3 * g + 0.7 * m)
        momentum = 0.7 * momentum + 0.3 * np.dot([0.25, 0.75], [case.gradient(site, shared) for site in case.sites])
        shared = [0.25, 0.75] @ ends
        assert found.gradients == 2
        assert found.weights == pytest.approx(shared, abs=1e-5)


@pytest.mark.parametrize("noniid", ["penalty", "proximal"])
def test_the_non_iid_degree_regularises_from_the_second_round_at_no_extra_exchange(noniid):
    case, shared = ByHand(), np.zeros(3)
    done = run(case.study, case.extracts, **case.options, noniid=noniid, noniid_strength=2, learning_rate_factor=0.5)
    degrees = list(done.result.degrees.values())
    assert (done.result.benchmark, degrees[1], len(done.replies)) == ("Site 1", 0, 3)
    assert degrees[0] > 0.2
    for number, found in enumerate(done.result.rounds):

        def direction(g, w, site, start=shared, on=number > 0):
            return g + on * 2 * degrees[site] * (w * [1, 1, 0] if noniid == "penalty" else w - start)

        shared = [0.25, 0.75] @ case.local(shared, direction, 0.1 * 0.5**number)
        assert found.weights == pytest.approx(shared, abs=1e-5)


def test_a_network_learns_a_curved_truth_about_as_well_as_on_pooled_rows():
    study, extracts = curved(0)
    network = run(study, extracts, scored=False, model="mlp")
    assert network.auc() > run(study, extracts, scored=False).auc() + 0.1
    assert network.auc() > network.auc(pooled_fit(network.method.layout, network.cohorts, 5)) - 0.01


def test_the_default_network_passes_at_a_site_of_three_hundred():
    study, extracts = curved(1, sizes=(320, 320))
    assert [one.sites for one in run(study, extracts, scored=False, model="mlp").result.rounds] == [tuple(extracts)] * 5


@pytest.mark.parametrize("recipe", ["few-rounds", "fedmann"])
def test_a_small_site_with_thin_levels_contributes(recipe):
    done = run(*fedmann_pair(0), scored=False, recipe=recipe, max_rounds=2)
    assert [one.sites for one in done.result.rounds] == [("Large", "Small")] * 2
    assert done.auc() > done.auc(pooled_fit(done.method.layout, done.cohorts, 1)) - 0.01


@pytest.mark.parametrize("seed", range(4))
def test_predictors_that_nearly_repeat_each_other_do_not_drift_apart(seed):
    study, extracts = regression(seed, "logistic", (300, 300, 300), shift=1)
    rng, twin = np.random.default_rng(seed), study.variables["stage"]
    study = study.replace(variables=study.variables | {"twin": twin})
    sites = {site: extract.values | {"twin": extract.values["stage"].copy()} for site, extract in extracts.items()}
    for values in sites.values():
        values["twin"][:4] = rng.integers(3, size=4)
    extracts = extracts_of(study, sites)
    rounds = run(study, extracts, predictors=("age", "score", "stage", "twin"), tolerance=0, max_rounds=6).result.rounds
    assert [len(one.sites) for one in rounds[:3]] == [3, 3, 3]
    assert rounds[-1].weights == pytest.approx(rounds[2].weights, abs=0.02)
