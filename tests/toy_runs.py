"""Ways to run the toy environments: as a task, as a run that learns, or through the command."""

from contextlib import closing, contextmanager

import support

from drlcli.cli.main import main
from drlcli.envs.building import FACTORY_ID, EnvFactory
from drlcli.envs.settings import EnvSettings
from drlcli.envs.task import Task

_PLAIN = {"kwargs": {}, "wrappers": [], "num_envs": 1, "max_episode_steps": None, "drop": []}
_PLAIN |= {"frame_stack": 1, "backend": "auto", "workers": 0, "import_path": "."}
_PLAIN |= {"masks": "auto", "pictures": "bounded"}

_PPO = ["algo.rollout_steps=32", "algo.epochs=4", "algo.minibatches=2", "algo.clip_eps=0.2"]
_REPLAY = ["algo.learning_starts=128", "algo.batch_size=64", "algo.train_every=4", "algo.n_step=1"]
_LEARNING = {
    "ppo": _PPO,
    "ppo_kl": _PPO,
    "a2c": ["algo.rollout_steps=8"],
    "actor_critic": ["algo.rollout_steps=8"],
    "reinforce": ["algo.episodes=32"],
    "dqn": [*_REPLAY, "algo.target_every=32", "algo.explore_end=0.3"],
    "sac": [*_REPLAY, "algo.temperature=0.02", "algo.tune_temperature=false"],
    "td3": [*_REPLAY, "algo.explore_noise=0.3", "algo.learning_starts=512", "algo.train_every=2"],
}


def task_of(env, **settings):
    """`env` is an id or a factory."""
    env_id, function = (env, None) if isinstance(env, str) else (FACTORY_ID, env)
    task = Task(EnvFactory(EnvSettings(id=env_id, **_PLAIN | settings), function))
    task.close()
    return task


@contextmanager
def opened(env, count=1, seed=0, **settings):
    with closing(task_of(env, **settings).open(count, seed)) as envs:
        envs.start()
        yield envs


def learn(algo, steps, *overrides, **objects):
    """A run with large steps, which solves a task of one or two decisions in a moment."""
    shared = f"total_steps={steps}", "algo.lr=[2e-2,0]", "env.num_envs=4", "log.every_steps=1e6"
    return support.train(algo, *shared, *_LEARNING[algo], *overrides, **objects)


def command(capsys, *arguments):
    """Runs `drl` in this process. Returns its status, its output and its errors."""
    capsys.readouterr()
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()
