"""A user's project on the disk: an environment whose return tells which code it ran."""

from pathlib import Path

from drlcli.sweeps.pool import Done, Pool

GAME = """
import gymnasium
{top}

class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, dict()

    def step(self, action):
        {in_step}
        return 0, float({pay}), True, False, dict()
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def game(pay="config.PAY", top="import config", in_step="pass"):
    return GAME.format(top=top, in_step=in_step, pay=pay)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def without_workers(monkeypatch):
    """A pool's jobs run in this process, which saves seconds on each command."""

    def run(self, jobs, on_wait=None):
        return (Done(job, job(), None) for job in jobs)

    monkeypatch.setattr(Pool, "run", run)
