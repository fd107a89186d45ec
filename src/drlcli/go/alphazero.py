"""AlphaZero (Silver et al. 2018) with Gumbel search: one network, taught by its own search."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from drlcli.base.fields import Count, NonNegative, Positive
from drlcli.base.memory import require_memory
from drlcli.go.games import Game, Games
from drlcli.go.gumbel import gumbel_search
from drlcli.go.learning import GoSettings, GoSetup, Trainer, move_cross_entropy
from drlcli.go.leaves import GoLeaves
from drlcli.go.search import BatchedMCTS
from drlcli.go.selfplay import play_games


class AlphaZeroSettings(GoSettings):
    simulations: Annotated[Count, Field(le=100_000)]
    """Simulations for each move of self-play."""
    candidates: Annotated[Count, Field(ge=2, le=1000)]
    """How many moves are drawn at the root, before they are halved."""
    value_scale: Positive
    """c in σ(Q) = c·(50 + the most visits)·Q, which is added to the logits."""
    exploration: NonNegative
    """The weight of the prior against the mean value, below the root."""
    buffer_size: Count
    """How many of the latest positions are learned from."""
    reuse: Annotated[Positive, Field(le=1000)]
    """How many times each position is learned from, on average."""


class ReplayBuffer:
    """The latest games, with the search's policy for each move."""

    def __init__(self, size: int, positions: int) -> None:
        require_memory(8 * positions * size * size, "The buffer", "algo.buffer_size")
        self.games, self._positions = Games(size, []), positions
        self.targets = np.zeros((0, size * size + 1), np.float16)

    def add(self, games: Games, targets: np.ndarray) -> None:
        every = [*self.games, *games]
        moves_after = np.cumsum([len(game.events) for game in reversed(every)])
        kept = np.searchsorted(moves_after, self._positions) + 1
        self.games = Games(games.size, every[-kept:])
        self.targets = np.concatenate([self.targets, targets])[-len(self.games.events) :]

    def export_state(self) -> dict[str, Any]:
        games = {name: getattr(self.games, name) for name in ("events", "starts", "outcomes")}
        return games | {"targets": self.targets}

    def restore_state(self, state: dict[str, Any]) -> None:
        events = np.split(state["events"], state["starts"][1:])
        games = map(Game, events, state["outcomes"], strict=False)  # no games split into one piece
        self.games = Games(self.games.size, list(games))
        self.targets = state["targets"]


class AlphaZero:
    Settings = AlphaZeroSettings
    saved = ("trainer", "window")

    def __init__(self, settings: AlphaZeroSettings, setup: GoSetup) -> None:
        self.settings, self.setup, dials = settings, setup, setup.dials
        setup.networks.keep_only_prior()
        self.network = setup.networks["prior"]
        rates = dials.beta, dials.alpha, dials.value_coef
        self.trainer = Trainer(self.network, setup, move_cross_entropy, *rates)
        self.window = ReplayBuffer(setup.terms.size, settings.buffer_size)

    def check_inputs(self) -> None:
        edges = self.setup.terms.games * self.settings.simulations * self.setup.terms.size**2
        require_memory(8 * edges, "The search", "algo.simulations or env.num_envs")

    def advance(self, steps: int) -> int:
        settings, setup, rng = self.settings, self.setup, self.setup.rng
        setup.dials.turn_to(steps / setup.total_steps)
        games, targets = self.self_play()
        self.window.add(games, targets)
        for _ in range(-int(-settings.reuse * len(targets) // settings.batch_size)):
            rows = rng.integers(len(self.window.targets), size=settings.batch_size)
            self.trainer.learn(self.window.games.examples(rows, rng, self.window.targets[rows]))
        black_won = (1 + float(games.outcomes.mean())) / 2
        setup.metrics.note(black_win_rate=black_won, episode_length=len(targets) / len(games))
        return len(targets)

    def self_play(self) -> tuple[Games, np.ndarray]:
        s, terms, rng = self.settings, self.setup.terms, self.setup.rng
        evaluator = self.setup.evaluator(self.network)
        mcts = BatchedMCTS(terms.games, s.simulations + 1, terms.size**2 + 1, 1, s.exploration)
        policies: list[list[np.ndarray]] = [[] for _ in range(terms.games)]

        def choose(boards: np.ndarray, going: np.ndarray, turn: int) -> np.ndarray:
            leaves = GoLeaves(
                boards, terms.komi, terms.games, evaluator, 0.0, int(rng.integers(2**62))
            )
            active = np.isin(np.arange(terms.games), going)
            budget = s.simulations, s.candidates, s.value_scale
            decision = gumbel_search(mcts, leaves, active, *budget, rng)
            for game in going:
                policies[game].append(decision.improved[game].astype(np.float16))
            return np.asarray(decision.action[going])

        # The search counts the board as it stands, so the players learn to capture what is dead.
        games = play_games(terms, choose, rng, remove_dead=False)
        return games, np.concatenate(policies)
