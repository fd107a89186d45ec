"""Many kinds of run, each beside SB3 doing the same work: whole-process seconds, one run each.

    python benchmarks/survey.py [WORD ...] [--cache DIR]

A WORD picks the cases whose name holds it. drl has its general defaults, and logs, evaluates and
saves as by default. Its caches are warm unless the case says otherwise.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import DRL, HERE, last_json, peer_command, print_header, print_row, result_of, timed

_DICT = f"env={HERE.parent}/examples/thermostat.py:Thermostat"
_PICTURES = f"env={HERE}/picture_env.py:Walk"
_OWN_NET = f"net.module={HERE.parent}/examples/residual_net.py:ResidualNet"
_DQN = "algo=dqn algo.double=false algo.dueling=false"  # SB3 has neither
_MANY = "env.num_envs=1024 algo.rollout_steps=16"
CASES = {
    "ppo, 1 environment": "algo=ppo env=Acrobot env.num_envs=1 total_steps=2e4",
    "ppo, 1,024 environments": f"algo=ppo env=Acrobot {_MANY} total_steps=2e5",
    "ppo, 32 wide": "algo=ppo env=Pendulum net.hidden=[32,32] total_steps=1e5",
    "ppo, 512 wide": "algo=ppo env=Pendulum net.hidden=[512,512] total_steps=4e4",
    "ppo, Box2D": "algo=ppo env=BipedalWalker-v3 total_steps=8e4",
    "ppo, own Dict environment": f"algo=ppo {_DICT} total_steps=1e5",
    "ppo, 1,024 own Dict environments": f"algo=ppo {_DICT} {_MANY} total_steps=3e5",
    "ppo, own pictures": f"algo=ppo {_PICTURES} total_steps=1e4",
    "ppo, own network": f"algo=ppo env=Acrobot {_OWN_NET} total_steps=8e4",
    "ppo, from Python": "algo=ppo env=MountainCar total_steps=1e5",
    "ppo, cold caches": "algo=ppo env=MountainCar total_steps=5e5",
    "ppo": "algo=ppo env=Acrobot total_steps=1e5",
    "a2c": "algo=a2c env=Acrobot total_steps=2e5",
    "a2c, MuJoCo": "algo=a2c env=Swimmer-v5 total_steps=2e5",
    "dqn": f"{_DQN} env=MountainCar total_steps=3e4",
    "dqn, 512 wide": f"{_DQN} env=MountainCar net.hidden=[512,512] total_steps=15000",
    "dqn, prioritised": f"{_DQN} env=MountainCar algo.prioritized=true total_steps=3e4",
    "dqn, own pictures": f"{_DQN} {_PICTURES} total_steps=5000",
    "sac, 32 wide": "algo=sac env=Reacher-v5 net.hidden=[32,32] total_steps=4500",
    "sac, 512 wide": "algo=sac env=Reacher-v5 net.hidden=[512,512] total_steps=2200",
    "sac": "algo=sac env=Reacher-v5 total_steps=4000",
    "td3": "algo=td3 env=Reacher-v5 total_steps=4500",
    "ppo_kl": "algo=ppo_kl env=Acrobot total_steps=1e5",
    "reinforce": "algo=reinforce env=Acrobot total_steps=2e5",
    "actor_critic": "algo=actor_critic env=Acrobot total_steps=2e5",
    "a3c": "algo=a3c env=Acrobot total_steps=2e5",
}
IN_SB3 = {f"algo={name}" for name in ("ppo", "a2c", "dqn", "sac", "td3")}
FROM_PYTHON = [sys.executable, "-c", "import sys, drlcli; drlcli.train(*sys.argv[1:])"]


def print_case(name, cache, scratch):
    settings = [*CASES[name].split(), "preset=none", "device=cpu"]
    command = [*(FROM_PYTHON if "Python" in name else [*DRL, "train"]), *settings]

    def train(run):
        where = scratch if "cold" in name else cache
        return timed([*command, f"hydra.run.dir={run}"], where)[0]

    built = set(cache.rglob("*"))
    ours = train(run := scratch / "first")
    if built != set(cache.rglob("*")):
        ours = train(run := scratch / "warm")
    rate, beside = result_of(run)["steps_per_second"], [""] * 3
    if settings[0] in IN_SB3:
        theirs, output = timed(peer_command("sb3_alike.py", run / "config.yaml"), scratch)
        their_rate, seconds = last_json(output)["steps_per_second"], theirs["seconds"]
        beside = f"{seconds:.1f}", f"{their_rate:,.0f}", f"{seconds / ours['seconds']:.1f}"
    print_row(
        name, f"{result_of(run)['steps']:,}", f"{ours['seconds']:.1f}", f"{rate:,.0f}", *beside
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--cache", type=Path, default=Path("outputs/survey_cache"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    print_header("case", "steps", "drl s", "drl steps/s", "SB3 s", "SB3 steps/s", "× drl")
    for name in CASES:
        if any(word in name for word in options.words):
            with tempfile.TemporaryDirectory() as scratch:
                print_case(name, options.cache.absolute(), Path(scratch))


if __name__ == "__main__":
    main()
