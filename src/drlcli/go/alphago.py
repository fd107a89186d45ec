"""AlphaGo (Silver et al. 2016): cloning, then the policy gradient, then a value network."""

import functools
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field, model_validator
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from drlcli.base.errors import UserError, say
from drlcli.base.fields import Count, Fraction, NonNegative, OneOrMany, Positive, absolute_path
from drlcli.go.board import longest_game
from drlcli.go.dataset import Dataset, measure, read_dataset
from drlcli.go.games import Games
from drlcli.go.learning import GoSettings, GoSetup, Trainer, batches, move_cross_entropy
from drlcli.go.network import Network, Role
from drlcli.go.selfplay import Choices, first_players_results, play_games, policy_moves, to_move
from drlcli.maths.losses import clipped_surrogate
from drlcli.maths.returns import discounted_sums
from drlcli.maths.schedules import Schedule

type Stage = Literal["clone", "reinforce", "value"]
STAGES: tuple[Stage, ...] = ("clone", "reinforce", "value")
_QUICK_LOOK, _FULL_LOOK, _LOOKS = 2048, 100_000, 20


class AlphaGoSettings(GoSettings):
    stages: Annotated[tuple[Stage, ...], Field(min_length=1), OneOrMany]
    """Which of clone, reinforce and value to run, in that order. Schedules start over in each."""
    shares: tuple[Positive, Positive, Positive]
    """The proportions in which the three stages, or those that run, share total_steps."""
    records: Annotated[tuple[Annotated[str, BeforeValidator(absolute_path)], ...], OneOrMany]
    """SGF files, folders or archives to clone. `records=` sets it."""
    held_out: Annotated[Fraction, Field(lt=1)]
    """The fraction of the games that is only used to measure accuracy."""
    record_value_coef: NonNegative
    """value_coef while cloning. It is small, as the results are soon learned by heart."""
    reinforce_beta: Schedule
    """The step size of the policy gradient."""
    gae_lambda: Fraction
    """λ of the policy gradient's advantages. 1 gives the result less the value, z − v(s)."""
    clip_eps: Schedule
    """ε: as in PPO, the ratio to the policy that played is clipped to [1 − ε, 1 + ε]."""
    opponents: Annotated[Count, Field(le=1000)]
    """How many earlier copies of itself the policy plays, taken at even intervals."""
    positions_per_game: Count
    """How many of each game the value network learns from, once. The paper took one."""

    @model_validator(mode="after")
    def _stages_can_run(self) -> Self:
        if list(self.stages) != [stage for stage in STAGES if stage in self.stages]:
            raise ValueError("algo.stages should be in the order clone, reinforce, value")
        return self


class Cloning:
    """Cross-entropy on the moves of the records."""

    role: Role = "prior"
    saved = ("trainer", "checksum")

    def __init__(self, settings: AlphaGoSettings, setup: GoSetup) -> None:
        self.settings, self.setup, dials = settings, setup, setup.dials
        self.network, self.checksum = setup.networks.own(self.role), 0
        rates = dials.beta, dials.alpha, dials.record_value_coef
        self.trainer = Trainer(self.network, setup, move_cross_entropy, *rates)

    @functools.cached_property
    def dataset(self) -> Dataset:
        dataset = read_dataset(self.settings.records, self.setup.terms, self.settings.held_out)
        if self.checksum not in (0, dataset.checksum):
            say("The records are not those that the run began with. Going on with these.")
        self.checksum = dataset.checksum
        return dataset

    @functools.cached_property
    def positions(self) -> np.ndarray:
        return self.dataset.training.positions()

    def advance(self, done: int, total: int) -> int:
        rng, size = self.setup.rng, self.settings.batch_size
        self.trainer.learn(self.dataset.training.examples(rng.choice(self.positions, size), rng))
        last = done + size >= total
        if last or _LOOKS * (done + size) // total > _LOOKS * done // total:
            evaluator = self.setup.evaluator(self.network)
            figures = measure(evaluator, self.dataset.held_out, _FULL_LOOK if last else _QUICK_LOOK)
            self.setup.metrics.note(**figures)
            if last and figures:
                say(f"Cloned: {figures['held_out_accuracy']:.1%} of held-out moves predicted.")
        return size


class Reinforcing:
    """The policy gradient, in games against earlier copies. The value head is its baseline."""

    role: Role = "reinforced"
    saved = ("trainer", "earlier", "copies")

    def __init__(self, settings: AlphaGoSettings, setup: GoSetup) -> None:
        self.settings, self.setup, dials = settings, setup, setup.dials
        self.network, self.opponent = setup.networks.own(self.role), Network(*setup.networks.shape)
        rates = dials.reinforce_beta, dials.reinforce_beta, dials.value_coef
        self.trainer = Trainer(self.network, setup, self.policy_loss, *rates)
        weights = sum(each.numel() for each in self.network.parameters())
        self.earlier, self.copies = torch.zeros(settings.opponents, weights), 0
        self.opponent.to(setup.runtime.device)

    def policy_loss(
        self, log_probs: Tensor, played: Tensor, old: Tensor, advantage: Tensor
    ) -> Tensor:
        """A round's later batches come from a policy that has since moved, hence the ratio."""
        log_ratio = (played * log_probs).sum(1) - old
        return clipped_surrogate(log_ratio, advantage, self.setup.dials.clip_eps)

    def advance(self, done: int, total: int) -> int:
        rng = self.setup.rng
        if self.copies <= self.settings.opponents * done // total:
            self.earlier[self.copies] = parameters_to_vector(self.network.parameters()).detach()
            self.copies += 1
        games, choices = self.play_an_earlier_copy()
        results, taken = first_players_results(games), np.argwhere(~np.isnan(choices.value))
        advantage = advantages(choices.value, results, self.settings.gae_lambda)
        for rows in batches(len(taken), self.settings.batch_size, rng):
            nth, game = taken[rows].T
            # A network plays a little differently in each symmetry, so it is shown the same one.
            symmetry = choices.symmetry[nth, game].astype(int)
            examples = games.examples(games.starts[game] + 2 * nth + game % 2, rng, None, symmetry)
            self.trainer.learn(examples, choices.log_prob[nth, game], advantage[nth, game])
        self.setup.metrics.note(win_rate=(1 + results.mean()) / 2)
        return len(games.events)

    def play_an_earlier_copy(self) -> tuple[Games, Choices]:
        """The learner's choices are indexed [its move, game], and NaN after a game's end."""
        setup, rng, terms = self.setup, self.setup.rng, self.setup.terms
        drawn = self.earlier[rng.integers(self.copies)].to(setup.runtime.device)
        vector_to_parameters(drawn, self.opponent.parameters())
        learner, opponent = setup.evaluator(self.network), setup.evaluator(self.opponent)
        noted = np.full((4, (longest_game(terms.size) + 1) // 2, terms.games), np.nan, np.float32)

        def choose(boards: np.ndarray, going: np.ndarray, turn: int) -> np.ndarray:
            moves, mine = np.empty_like(going), to_move(going, turn)
            chosen = policy_moves(learner, boards, going[mine], rng)
            moves[mine], noted[:, turn // 2, going[mine]] = chosen.move, chosen
            moves[~mine] = policy_moves(opponent, boards, going[~mine], rng).move
            return moves

        return play_games(terms, choose, rng), Choices(*noted)


def advantages(value: np.ndarray, results: np.ndarray, gae_lambda: float) -> np.ndarray:
    """`value` is [move, game], and NaN after a game's end. The result is the only reward."""
    path = np.vstack([np.where(np.isnan(value), results, value), results])
    residual = np.diff(path, axis=0).astype(np.float32)
    return discounted_sums(residual, np.zeros(residual.shape, bool), gae_lambda)


class Valuing:
    """Regression on the results of the policy's games against itself. Each is new when seen."""

    role: Role = "value"
    saved = ("trainer",)

    def __init__(self, settings: AlphaGoSettings, setup: GoSetup) -> None:
        self.settings, self.setup, alpha = settings, setup, setup.dials.alpha
        self.network = setup.networks.own(self.role)
        self.trainer = Trainer(self.network, setup, None, alpha, alpha, setup.dials.value_coef)

    def advance(self, done: int, total: int) -> int:
        setup, rng, per_game = self.setup, self.setup.rng, self.settings.positions_per_game
        policy = setup.evaluator(setup.networks.playing)
        games = play_games(
            setup.terms, lambda boards, going, _: policy_moves(policy, boards, going, rng).move, rng
        )
        unseen = measure(setup.evaluator(self.network), games, _QUICK_LOOK // 8)
        setup.metrics.note(unseen_value_error=unseen["held_out_value_error"])
        setup.metrics.note(constant_value_error=np.var(games.outcomes).item())
        positions = rng.integers(
            games.starts[:-1], games.starts[1:], (per_game, len(games))
        ).ravel()
        for rows in batches(len(positions), self.settings.batch_size, rng):
            self.trainer.learn(games.examples(positions[rows], rng))
        return len(games.events)


class AlphaGo:
    Settings = AlphaGoSettings
    saved = ("clone", "reinforce", "value", "stage", "stage_began")

    def __init__(self, settings: AlphaGoSettings, setup: GoSetup) -> None:
        self.settings, self.setup = settings, setup
        self.clone, self.reinforce = Cloning(settings, setup), Reinforcing(settings, setup)
        self.value = Valuing(settings, setup)
        shares = np.cumsum([settings.shares[STAGES.index(stage)] for stage in settings.stages])
        self.ends = np.ceil(setup.total_steps * (shares / shares[-1])).astype(int).tolist()
        self.stage = self.stage_began = 0

    def check_inputs(self) -> None:
        if "clone" in self.settings.stages:
            if not self.settings.records:
                raise UserError(
                    "Cloning needs game records. Add records=FOLDER; or skip it, with "
                    "algo.stages=[reinforce,value] and init=RUN."
                )
            _ = self.clone.dataset

    def advance(self, steps: int) -> int:
        while steps >= self.ends[self.stage]:
            self.stage, self.stage_began = self.stage + 1, steps
        stage = getattr(self, self.settings.stages[self.stage])
        done, total = steps - self.stage_began, self.ends[self.stage] - self.stage_began
        if not done:
            self.setup.networks.begin_training(stage.role)
        self.setup.dials.turn_to(done / total)
        return int(stage.advance(done, total))
