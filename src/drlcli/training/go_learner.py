"""The driver of the algorithms that play Go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from drlcli.base import global_generators, user_code
from drlcli.base.errors import UserError
from drlcli.base.fields import Settings
from drlcli.base.seeds import derive
from drlcli.go.baseline import play_baseline
from drlcli.go.learning import GoAlgorithm, GoSettings, GoSetup
from drlcli.go.network import Networks
from drlcli.go.selfplay import GameTerms, first_players_results
from drlcli.go.settings import Komi, Size, board_size
from drlcli.runs.go_players import read_go_player
from drlcli.runs.models import fingerprint_of, weights_kept
from drlcli.training.runtime import runtime_of
from drlcli.training.scores import Score
from drlcli.training.settings import RunSettings

_WIDEST, _GAMES_AT_ONCE = 1024, 32


class _Board(Settings):
    size: Size
    komi: Komi


def _terms(settings: RunSettings) -> GameTerms:
    env, net = settings.env, settings.net
    if (size := board_size(env.id)) is None:
        raise UserError(f"{settings.algo.name} plays Go, not {env.id}. Add env=Go9 or env=Go19.")
    try:
        board = _Board(size=size, **env.kwargs)
    except ValueError, TypeError:
        raise UserError(
            "Go takes a board of Go2 to Go25, and one number: env.kwargs.komi."
        ) from None
    unused = {
        "env.wrappers": env.wrappers,
        "env.drop": env.drop,
        "env.frame_stack": env.frame_stack > 1,
        "env.max_episode_steps": env.max_episode_steps,
        "net.module": net.module,
        "net.activation": net.activation != "relu",
        "log.info": settings.log.info,
        "eval.actions": settings.eval.actions == "sampled",
        "eval.metric": settings.eval.metric != "return",
        "eval.mode": settings.eval.mode != "max",
        "eval.env": settings.eval.env.overrides,
    }
    for key in filter(unused.get, unused):
        raise UserError(f"{key} does not apply to Go. Leave it out.")
    if len(set(net.hidden)) != 1 or net.hidden[0] > _WIDEST:
        raise UserError(
            f"For Go, net.hidden has one width of up to {_WIDEST} for each residual block, "
            "and all are the same, as in net.hidden=[64,64,64]."
        )
    return GameTerms(board.size, board.komi, env.num_envs)


class GoAgent:
    saved = ("model", "algorithm", "rng")
    interrupted = ""

    def __init__(self, settings: RunSettings) -> None:
        assert isinstance(settings.algo, GoSettings)
        self._algo, self._terms, runtime = settings.algo, _terms(settings), runtime_of(settings)
        hidden = settings.net.hidden
        global_generators.seed_torch(derive(settings.seed, "weights"), settings.device)
        self.model = Networks(len(hidden), hidden[0], settings.algo.liberty_planes)
        self.inputs: list[str | None] = []
        if settings.init:
            self.model.load(start := read_go_player(Path(settings.init)))
            self.inputs.append(fingerprint_of(start["networks"]))
        self.model.to(runtime.device)
        self.model.set_precision(runtime.precision)
        self.setup = GoSetup(
            settings.algo,
            runtime,
            derive(settings.seed, "learning"),
            networks=self.model,
            terms=self._terms,
            total_steps=settings.total_steps,
        )
        self.algorithm: GoAlgorithm = user_code.load(settings.algo.target)(
            settings.algo, self.setup
        )
        self.rng = self.setup.rng
        self.findings: dict[str, Any] = {}

    def as_policy(self) -> dict[str, Any]:
        played = {"size": self._terms.size, "komi": self._terms.komi, "mixing": self._algo.mixing}
        return {"go": played, **self.model.as_saved()}

    @contextmanager
    def acting_as(self, policy: dict[str, Any]) -> Iterator[None]:
        with weights_kept(self.model):
            self.model.load(policy)
            yield

    def evaluator(self) -> _BaselineMatch:
        return _BaselineMatch(self.setup, self._algo.opponent_simulations)


class _BaselineMatch:
    is_cheap = can_sample = False
    interrupted = ""

    def __init__(self, setup: GoSetup, simulations: int) -> None:
        self._setup, self._simulations = setup, simulations

    def settle(self) -> None:
        pass

    def __call__(
        self, episodes: int, seed: int, on_progress: Callable[[], None], sampled: bool
    ) -> Score:
        evaluator, rounds = self._setup.evaluator(self._setup.networks.playing), []
        for first in range(0, episodes, _GAMES_AT_ONCE):
            terms = self._setup.terms._replace(games=min(episodes - first, _GAMES_AT_ONCE))
            rounds.append(
                play_baseline(evaluator, terms, self._simulations, seed + first, on_progress)
            )
        moves = sum(len(games.events) for games in rounds)
        return Score(np.concatenate([first_players_results(games) for games in rounds]), moves)


class GoLearner:
    calls_users_code = True
    saved = ("agent", "metrics", "steps")

    def __init__(self, settings: RunSettings, fresh: bool) -> None:
        self.agent, self.steps = GoAgent(settings), 0
        self.metrics = self.agent.setup.metrics
        if fresh:
            self.agent.algorithm.check_inputs()

    def advance(self, progress: float) -> None:
        self.steps += self.agent.algorithm.advance(self.steps)

    def check(self) -> None:
        self.metrics.means()

    def drain(self) -> dict[str, float]:
        curves = self.metrics.drain() | self.agent.setup.dials.scheduled()
        return {f"train/{name}": value for name, value in curves.items()}

    def call_envs(self, call: str) -> list[str]:
        raise UserError("run.call_envs does not apply to Go, which has no environment to call.")

    def close(self) -> None:
        pass
