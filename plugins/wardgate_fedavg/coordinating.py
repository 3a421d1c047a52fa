"""What the coordinator asks in each exchange, and when it stops."""

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate.api.formatting import reason_for
from wardgate_fedavg import coefficients, messages, products, rounds, sums, surrogate
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL_MODELS, MAX_PEERS, OWN, Final, Mean, Result, State, Stop, Task
from wardgate_fedavg.scaling import Scaling
from wardgate_fedavg.schedule import Schedule
from wardgate_fedavg.synthetic import counts_of, units_of

MIN_GAIN, CLEARLY_WORSE = 0.001, 0.02  # shares of the validation loss
# These follow from the frozen cohort, so asking the site to train again would only waste its day.
LASTING_RULES = ("too-few-patients", "too-rich", "room-for-rows")
WRONG_SHAPE = "its weights did not fit the study's model, and were refused"
_NO_TURN = "it trained in none of the rounds, for which sites took turns"
_REMEDIES = {
    "too-few-patients": "Check how the outcome is coded, combine its rare levels, or invite more sites.",
    "memorised": "Check that no predictor gives the outcome away, or use a smaller model.",
    "not-trained": "Lower the learning_rate.",
}
_SIMPLIFY = "Use fewer predictors, or invite three sites or more."


def _reasons(result: Result) -> dict[str, str]:
    withheld = {site: reason_for(rule) for site, rule in result.withheld.items()}
    return withheld | dict.fromkeys(result.refused, WRONG_SHAPE)


class Coordinator:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.design = layout, layout.options, layout.design
        self.schedule = Schedule(layout)

    def start(self) -> api.Ask:
        if not self.schedule.sites:
            raise api.Refusal("Every site is kept for evaluation only. Leave at least one to train the model.")
        trainers = self.schedule.trainers(1, ())
        if self.layout.is_consensus:
            trainers = () if self.schedule.may_have_members else tuple(self.schedule.sites)
        task = Task(weights=self.layout.first_weights(), describe=True, trainers=trainers)
        return api.Ask(task, State(task=task))

    def combine(self, state: State, replies: api.Replies) -> api.Ask | api.Done:
        if state.task.describe:  # `described` has chosen the units
            state = state.replace(task=state.task.replace(weights=self.layout.first_weights()))
        if state.task.validate_round:
            state = self._validated(state, replies)
        if state.task.final:
            return self._done(self._evaluated(state.result, state.task.final, replies))
        before = len(state.result.rounds)
        state = rounds.advance(self.layout, state, replies)
        stop = self._stop(state, has_advanced=len(state.result.rounds) > before)
        if stop and not state.result.rounds:
            raise self._nobody_trained(state.result, replies)
        return self._finish(state, stop) if stop else self._ask(state)

    def described(self, state: State, replies: api.Replies) -> State:
        layout, options = self.layout, self.options
        summary = api.summaries.gather(self.design, replies, self.schedule.summarised)
        result = state.result.replace(units=units_of(layout, summary))
        if isinstance(layout.outcome, api.Category):
            result = result.replace(class_sizes=tuple(map(round, counts_of(layout, summary, options.outcome)[:-1])))
        if options.uses_noniid_degree and summary.sites:
            largest = summary.sites[summary.sizes.argmax()]
            benchmark = options.benchmark if options.benchmark in summary.sites else largest
            degrees = api.summaries.degrees_from(summary, benchmark)
            degrees = {site: round(degree, 6) for site, degree in degrees.items()}
            result = result.replace(benchmark=benchmark, degrees=degrees)
        state = state.replace(summary=summary, result=result)
        tally = summary.tallies.get(options.outcome)
        if tally and np.count_nonzero(tally.n) == len(self.schedule.sites) and options.weighting == "size":
            noise = tally.spread.pooled().mean_noise / layout.target_units[1] ** 2
            state = state.replace(mean=Mean(value=state.outcome_moments(layout)[0], variance=noise))
        return state

    def _validated(self, state: State, replies: api.Replies) -> State:
        """A round's loss rides with the next reply. It counts as a gain unless it is none beyond its noise."""
        result, validation = state.result, ev.collect(replies, messages.VALIDATION, ("latest", "best"), self.design)
        loss = validation.loss()
        if loss is None:
            return state
        result = result.replace(rounds=(*result.rounds[:-1], result.rounds[-1].replace(validation_loss=round(loss, 6))))
        if result.stop:
            return state.replace(result=result)
        gain = validation.loss_difference() if result.chosen else None
        has_gained = gain is None or gain.value + gain.noise > MIN_GAIN * abs(loss)
        return state.replace(
            result=result.replace(chosen=len(result.rounds)) if has_gained else result,
            stale=0 if has_gained else state.stale + 1,
            worse=gain is not None and gain.value + 2 * gain.noise < -CLEARLY_WORSE * abs(loss),
        )

    def _stop(self, state: State, *, has_advanced: bool) -> Stop | None:
        done = state.result.rounds
        change = done[-1].change if has_advanced else None
        if change is not None:
            # Newton's steps converge quadratically, so the last one foretells the next.
            expected = change**2 / 4 if done[-1].from_sums else change
            if expected < (self.options.tolerance or 0):
                return "settled"
        if state.stale >= self.options.patience:
            return "no-gain"
        if len(done) >= self.schedule.max_rounds or state.step >= self.schedule.last_step:
            return "most-rounds"
        others_to_come = self.schedule.takes_turns and self._trainers(state)
        was_joining = state.step == 1 and (self.schedule.has_members or not state.task.trainers)
        goes_on = has_advanced or others_to_come or was_joining or self._awaits_gradients(state)
        return None if goes_on else "no-replies"

    def _awaits_gradients(self, state: State) -> bool:
        """Whether the first weights were mostly noise."""
        has_sent = len(state.result.withheld) < len(state.task.trainers)
        return state.step == 1 and has_sent and self.schedule.has_noisy_weights(state)

    def _trainers(self, state: State) -> tuple[str, ...]:
        schedule = self.schedule
        unable = [site for site, rule in state.result.withheld.items() if rule in LASTING_RULES]
        if schedule.has_noisy_weights(state):
            return ()
        if not self.layout.is_consensus:
            return schedule.trainers(state.step + 1, unable)
        if schedule.fits_at_sites(state):
            return tuple(site for site in schedule.sites if site not in unable)
        if state.step == 1 and schedule.shows_peers:
            return tuple(state.summary.sites[position] for position in state.summary.largest(MAX_PEERS))
        return ()

    def _needs_totals(self, state: State) -> bool:
        """Local training needs them for a number, for Mime Lite's momentum, and for members that send no weights."""
        schedule = self.schedule
        is_needed = self.layout.is_consensus or bool(state.result.withheld.keys() & set(self.design.members))
        for_number = schedule.checks_weights and (not schedule.takes_turns or schedule.has_noisy_weights(state))
        return (schedule.has_members and is_needed) or for_number or self.options.algorithm == "mime-lite"

    def _ask(self, state: State) -> api.Ask:
        layout, result, weights = self.layout, state.result, state.task.weights
        needs_totals, glm, gradients, scaling = self._needs_totals(state), None, None, None
        by_sums = self.schedule.fits_by_sums and not self.schedule.has_noisy_sums(state)
        if by_sums or (needs_totals and self.schedule.has_members and not state.fitting):
            glm = (state.fitting or sums.start(layout)).asked
        if needs_totals and not by_sums:
            synthetic = rounds.synthetic_of(layout, state)
            if not result.rounds or (self.schedule.fits_by_sums and state.task.sums):
                weights = surrogate.first_weights(layout, synthetic, state)
            gradients = surrogate.ask(layout, weights, synthetic, state)
            if self.schedule.checks_weights and products.is_affordable(layout, state.summary):
                centres = np.append(gradients.scaling.centres, api.rounded(state.outcome_moments(layout)[0], 8))
                scales = np.append(gradients.scaling.scales, gradients.max_residual / 2)  # with room for a long tail
                scaling = Scaling(centres=centres, scales=scales)
        is_new = bool(result.rounds) and result.rounds[-1].validation_loss is None
        task = Task(
            round=len(result.rounds) + 1,
            weights=weights,
            units=result.units,
            asks_all=needs_totals or not self.schedule.takes_turns,
            trainers=self._trainers(state),
            momentum=state.task.momentum,
            degrees=result.degrees,
            sums=glm,
            gradients=gradients,
            products=scaling,
            validate_round=self.schedule.validates and is_new,
            best=result.weights if result.chosen else None,
            classes=result.class_sizes,
        )
        return api.Ask(
            task,
            state.replace(task=task, step=state.step + 1),
            sites=None if task.asks_all else task.trainers,
            provisional=self._done(self._stopped(state, "no-replies")) if result.rounds else None,
        )

    def _stopped(self, state: State, stop: Stop) -> Result:
        # Consensus approaches the pooled fit, which a small validation part should not overrule.
        goes_back = state.worse and not self.layout.is_consensus
        return state.result.replace(stop=stop, chosen=state.result.chosen if goes_back else len(state.result.rounds))

    def _finish(self, state: State, stop: Stop) -> api.Ask | api.Done:
        result, schedule = self._stopped(state, stop), self.schedule
        if not schedule.scored_part:
            return self._done(result)
        final = Final(
            weights=result.weights,
            reweighted=result.rounds[result.chosen - 1].reweighted,
            peers=state.peers if schedule.shows_peers else {},
            rounds=result.round_weights if schedule.tests and len(result.rounds) > 1 else (),
        )
        task = Task(
            weights=result.rounds[-1].weights,
            units=result.units,
            validate_round=schedule.validates and schedule.tests,
            classes=result.class_sizes,
            final=final,
        )
        return api.Ask(task, State(task=task, result=result), evaluates_only=True, provisional=self._done(result))

    def _evaluated(self, result: Result, final: Final, replies: api.Replies) -> Result:
        other = "Federated, equal weights" if self.options.weighting == "size" else "Federated, by size"
        names = FINAL_MODELS if final.reweighted is None else (*FINAL_MODELS, other)
        of_rounds = [f"{name}, round {n + 1}" for name in (FEDERATED, OWN) for n in range(len(final.rounds))]
        return result.replace(
            final=ev.collect(replies, messages.FINAL, names, self.design),
            of_peers=ev.collect(replies, messages.PEERS, list(final.peers), self.design),
            of_rounds=ev.collect(replies, messages.ROUNDS, of_rounds, self.design),
        )

    def _nobody_trained(self, result: Result, replies: api.Replies) -> api.Refusal:
        told = [f"{site} could not, because {why}." for site, why in sorted(_reasons(result).items())[:5]]
        if self.design.members and replies.absent:
            why = replies.absent.get(messages.SUMS) or next(iter(replies.absent.values()))
            told = [f"There is no total, because {why}."]
        remedies = dict.fromkeys(_REMEDIES.get(rule, _SIMPLIFY) for rule in sorted(result.withheld.values()))
        return api.Refusal(f"No site could train the model. {' '.join(told)} {' '.join(remedies) or _SIMPLIFY}")

    def _done(self, result: Result) -> api.Done:
        contributors = result.contributors
        waiting = self.schedule.sites if self.schedule.takes_turns else ()
        reasons = dict.fromkeys(waiting, _NO_TURN) | _reasons(result)
        left_out = {site: why for site, why in reasons.items() if site not in contributors}
        return api.Done(result, contributors, coefficients.predictor(self.layout, result, result.weights), left_out)
