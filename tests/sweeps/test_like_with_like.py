"""Real runs that only look alike are kept apart, and those that only look different are not."""

import shutil
from pathlib import Path

import pytest
from support import same_weights, train
from toy_runs import command

import drlcli
from drlcli import UserError
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.results import find_runs, read_runs

PRICED = """
from pathlib import Path
from toy_envs import Toy

class Priced(Toy):
    def reward(self, action):
        return float(Path("price.txt").read_text())
"""
ENV = "env=priced.py:Priced"


@pytest.fixture(autouse=True)
def project(in_an_empty_folder, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("priced.py").write_text(PRICED)
    Path("price.txt").write_text("1")


def compared():
    return compare(read_runs(find_runs([Path("outputs")])))


def test_other_data_is_another_group():
    for seed, price in enumerate("112"):
        Path("price.txt").write_text(price)
        train("ppo", ENV, f"seed={seed}")
    groups = compared().tables[0].groups
    assert [(each.score, len(each.runs)) for each in groups] == [(6, 1), (3, 2)]
    assert all("inputs=" in each.label for each in groups)


def test_other_starting_weights_are_another_group():
    parent = train("ppo", "hydra.run.dir=parent")
    train("ppo", "init=parent", "seed=1")
    drlcli.resume(parent, "total_steps=320")
    train("ppo", "init=parent", "seed=2")
    assert len(compared().tables[0].groups) == 2


def test_seeds_from_before_and_after_a_move_are_one_group(monkeypatch, tmp_path):
    train("ppo", ENV)
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    train("ppo", ENV, "seed=1")
    ((group,),) = (table.groups for table in compared().tables)
    assert len(group.runs) == 2


def test_settings_that_were_never_trained_with_are_not_believed():
    run = train("ppo", "algo.gamma=0.75", "algo.lr=[1e-3,0]")
    with pytest.raises(UserError, match="would train nothing"):
        drlcli.resume(run, "algo.gamma=0.5")
    assert not compared().apart
    config = run.dir / "config.yaml"
    config.write_text(config.read_text().replace("0.75", "0.5"))
    assert [each.state for each in compared().apart] == ["edited"]


def test_repeating_a_run_on_edited_code_says_so(capsys):
    run = train("ppo", ENV)
    Path("priced.py").write_text(PRICED.replace("return float", "return 2 * float"))
    assert "Changed since it last ran" in command(capsys, "train", run.dir / "config.yaml")[2]


def test_a_best_policy_from_before_the_reward_was_mended_gives_way():
    Path("price.txt").write_text("0")
    source = PRICED.replace(
        "return float", "return 50 if self.is_broken() else float(action) * float"
    )
    broken = "\n    def is_broken(self):\n        return Path('price.txt').read_text() == '0'\n"
    Path("priced.py").write_text(source + broken)
    run = train("ppo", ENV, "seed=1", "algo.lr=0", "eval.actions=sampled", "eval.final_episodes=50")
    Path("price.txt").write_text("1")
    run = drlcli.resume(run, "total_steps=1024", "algo.lr=0.03")
    assert run.result["best_eval_return"] == run.eval_return > 2.5
    assert same_weights(run.dir, run.dir / "best.safetensors")
