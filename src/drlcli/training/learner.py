"""One turn of the circle: environment, experience, update, metrics."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drlcli.algos.algorithm import Algorithm, Setup
from drlcli.base import global_generators, ranks, user_code
from drlcli.base.errors import UserError
from drlcli.base.found_state import FoundState
from drlcli.base.seeds import derive
from drlcli.base.state import export_state, restore_state
from drlcli.envs.batch import Spaces
from drlcli.envs.task import Task
from drlcli.experience.collector import Collector
from drlcli.experience.rewards import Rewards
from drlcli.nets.actor import Actor
from drlcli.nets.checking import require_self_contained
from drlcli.nets.model import Model
from drlcli.nets.networks import NetBuilder, NetSpec
from drlcli.nets.normalizer import Normalizer
from drlcli.nets.settings import NetSettings
from drlcli.runs.models import Builder, fingerprint_of, load_weights, weights_kept
from drlcli.runs.policy import (
    as_policy,
    read_policy,
    require_same_spaces,
)
from drlcli.training.evaluation import Evaluator
from drlcli.training.reports import Report
from drlcli.training.runtime import acting_threads, runtime_of, threads
from drlcli.training.settings import RunSettings

_LEAST_INHERITED_COUNT = 1_000


class Recipe(NamedTuple):
    """All that it takes to build a learner, in this process or another."""

    settings: RunSettings
    task: Task
    net: NetBuilder | None
    eval_task: Task
    """`task` itself, unless eval.env.* is given."""

    def close(self) -> None:
        with closing(self.task):
            self.eval_task.close()


def _require_fit(start: dict[str, Any], spaces: Spaces, net: NetSettings) -> None:
    """In other spaces or under other settings the weights might fit, and mean something else."""
    require_same_spaces(Spaces.from_json(start["spaces"]), spaces, "init=: this environment")
    saved = NetSettings(**start["net"])
    sized = ("memory_size",) if saved.memory else ()
    for name in ("activation", "normalize_obs", "share_encoder", "memory", *sized):
        if (value := getattr(saved, name)) != getattr(net, name):
            setting = f"net.{name}={str(value).lower()}"
            raise UserError(f"init= names a run that was trained with {setting}. Keep that.")


def _model_of(algorithm: Algorithm) -> Model:
    if not isinstance(model := getattr(algorithm, "model", None), Model):
        raise UserError(
            f"{type(algorithm).__name__} has no model. Set self.model = setup.model(MyModel), "
            "where MyModel derives from drlcli.nets.model.Model."
        )
    return model


class Agent:
    """An algorithm, and all that it has learned. It needs no environment to be open."""

    saved: tuple[str, ...] = ("model", "attributes", "rng", "normalizer", "rewards")
    saved += ("origin", "longest_episode", "evaluation")

    def __init__(self, recipe: Recipe, seed: int) -> None:
        settings, spaces = recipe.settings, recipe.task.spaces
        algo, runtime = settings.algo, runtime_of(settings)
        start = read_policy(Path(settings.init)) if settings.init else None

        builder = Builder()

        def on_model(model: Model, options: dict[str, Any]) -> None:
            builder.note(model, options)
            if start:
                _require_fit(start, spaces, settings.net)
                remedy = "init= needs the same net.* settings and kind of algorithm."
                load_weights(model, start["model"], remedy)

        spec = NetSpec(spaces, settings.net, recipe.net)
        self.setup = setup = Setup(algo, runtime, derive(seed, "learning"), spec, on_model)
        global_generators.seed_torch(derive(settings.seed, "weights"), settings.device)
        kind = user_code.load(algo.target)
        self.is_users = not kind.__module__.startswith("drlcli.")
        if self.is_users:
            global_generators.seed(derive(seed, "algorithm"))
        with threads(1):  # orthogonal initialisation depends on the number of threads
            self.algorithm: Algorithm = kind(algo, setup)
        self.model, self.rng = _model_of(self.algorithm), setup.rng
        self._builder = builder.described(self.model, algo)
        if "algo" in self._builder:
            require_self_contained(self.model)
        model_parts = *self.model.modules(), *self.model.parameters(), *self.model.buffers()
        apart = setup, *vars(setup).values(), *setup.metrics.updates, spaces, *model_parts
        apart += (spaces.actions, spaces.observations)
        self.attributes = FoundState(self.algorithm, apart, follows_settings=True)
        # A memory must be unrolled on the inputs that it had, or it strays from its stored states.
        self.normalizer = Normalizer(self.model.preprocessor, waits=bool(settings.net.memory))
        self.rewards = Rewards(
            algo.rewards, self.model, algo.gamma, settings.env.num_envs // ranks.count
        )
        self.origin, self.longest_episode = spaces.observations.origin, np.zeros(1, np.int64)
        if start:
            self.origin[:] = start["spaces"]["origin"]
            restore_state(self.normalizer, start["statistics"]["observations"])
            # Or the statistics of a long run would never give way to those of a changed task.
            most = max(_LEAST_INHERITED_COUNT, settings.total_steps // 10)
            self.normalizer.count.clip(max=most, out=self.normalizer.count)
            self.rewards.inherit()
        self.evaluation = Evaluator(
            recipe.eval_task,
            self.model,
            runtime,
            derive(settings.seed, "evaluation"),
            max(settings.eval.episodes, settings.eval.final_episodes),
            settings.eval.max_episode_steps,
            self.longest_episode,
            settings.info_keys,
            settings.eval.ground,
        )
        if settings.eval.actions == "sampled" and not self.evaluation.can_sample:
            raise UserError(f"{algo.name}'s policy has no distribution. Leave out eval.actions.")
        self.interrupted = ""
        self.findings: dict[str, Any] = {}
        self.inputs = [task.findings.fingerprint for task in (recipe.task, recipe.eval_task)]
        self.inputs += [fingerprint_of(start["model"])] if start else []

    def as_policy(self) -> dict[str, Any]:
        statistics = {"observations": export_state(self.normalizer)}
        return as_policy(self.model, self._builder, statistics) | {
            "longest_episode": self.longest_episode.item()
        }

    @contextmanager
    def acting_as(self, policy: dict[str, Any]) -> Iterator[None]:
        with weights_kept(self.model):
            restore_state(self.model, policy["model"])
            yield

    def evaluator(self) -> Evaluator:
        return self.evaluation


class Learner:
    """The driver of every algorithm that runs in one process."""

    def __init__(self, recipe: Recipe, seed: int, alone: bool = False) -> None:
        settings = recipe.settings
        self.agent = agent = Agent(recipe, seed)
        count, hold = settings.env.num_envs // ranks.count, settings.algo.noise_hold
        first = count * ranks.index
        actor = Actor(agent.model, agent.setup.runtime, count, derive(seed, "acting"), hold, first)
        info, steps = settings.info_keys, settings.total_steps
        acting = acting_threads(agent.model, int(settings.threads))
        envs = recipe.task.open(count, derive(seed, "envs"), info, alone, steps, first, acting)
        self.collector = Collector(envs, actor, agent.normalizer, agent.rewards)
        self.calls_users_code = agent.is_users or envs.calls_users_code
        self.collector.keep_longest_in(agent.longest_episode)
        if recipe.task.exists_once and recipe.eval_task is recipe.task and settings.eval.is_on:
            agent.evaluation.borrow_from(self.collector)
            agent.findings["eval_in_training_env"] = True
        try:
            self.source = agent.algorithm.source(self.collector)
        except BaseException:
            self.close()
            raise
        self._parts = {
            "agent": agent,
            "metrics": agent.setup.metrics,
            "collector": self.collector,
            "source": self.source,
        }

    @property
    def steps(self) -> int:
        return self.source.steps

    def advance(self, progress: float) -> None:
        self.agent.setup.dials.turn_to(progress)
        for batch in self.source.next_round(progress):
            self.agent.algorithm.learn(batch, self.source.steps)
        if self.agent.normalizer.waits:
            self.agent.normalizer.publish()

    def check(self) -> None:
        self.agent.setup.metrics.means()

    def drain(self) -> dict[str, float]:
        setup = self.agent.setup
        train = self.collector.drain_episodes() | setup.metrics.drain() | setup.dials.scheduled()
        info = self.collector.envs.drain_info()
        groups = {"train": train, "info": info}
        return {f"{group}/{k}": v for group, values in groups.items() for k, v in values.items()}

    def call_envs(self, call: str) -> list[str]:
        return self.collector.envs.call(call)

    def report(self, steps: int) -> Report:
        """Drains it, for another process to weigh by `steps`."""
        return Report(steps, self.collector.totals.item(1), self.drain())

    def export_state(self) -> dict[str, Any]:
        state = {name: export_state(part) for name, part in self._parts.items()}
        state |= global_generators.export_torch(self.agent.setup.runtime.device)
        if self.agent.is_users:
            state["generators"] = global_generators.export_state()
        return state | {"progress": self.agent.setup.dials.progress}

    def restore_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            restore_state(part, state[name])
        global_generators.restore_torch(state, self.agent.setup.runtime.device)
        if "generators" in state:
            global_generators.restore_state(state["generators"])
        self.agent.setup.dials.turn_to(state["progress"])
        if cause := self.collector.envs.interrupted:
            self.collector.forget_episodes_under_way()
        if ranks.joined(np.array([len(cause)])).any():
            self.agent.interrupted = cause or "another rank's copies did not follow"

    def close(self) -> None:
        with closing(self.agent.evaluation):
            self.collector.envs.close()
