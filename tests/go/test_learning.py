"""AlphaGo's stages and AlphaZero: they learn, resume, and refuse what cannot work."""

from pathlib import Path

import numpy as np
import pytest
import torch
from go_support import played, small_go, train_go, write_records
from support import curves

import drlcli
from drlcli.base.errors import UserError
from drlcli.cli.main import main
from drlcli.go.alphago import advantages
from drlcli.go.leaves import GoLeaves
from drlcli.go.search import BatchedMCTS
from drlcli.nets.optimizer import Optimizer, Weights
from drlcli.runs.checkpoints import Checkpoints
from drlcli.runs.folder import flattened
from drlcli.runs.go_players import read_go_player


def networks(run):
    return flattened(read_go_player(Path(run))["networks"])


def same(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def last(run, tag):
    return curves(run.dir)[f"train/{tag}"][-1][1]


def test_cloning_learns_a_known_rule_and_its_result():
    records = write_records("many", 400)
    settings = "algo.stages=clone", "net.hidden=[16,16,16]", "algo.record_value_coef=1"
    run = train_go(
        "alphago", f"records={records}", *settings, "algo.held_out=0.2", "total_steps=2e4"
    )
    # White's half of the moves follow the rule, and Black's are random.
    assert 0.45 < last(run, "held_out_accuracy") < 0.6
    assert last(run, "held_out_value_error") < 0.6


def test_from_nothing_the_policy_gradient_beats_its_past_and_the_value_beats_a_constant():
    settings = "algo.stages=[reinforce,value]", "algo.reinforce_beta=2e-3", "env.kwargs.komi=0.5"
    run = train_go("alphago", *settings, "algo.opponents=1", "env.num_envs=64", "total_steps=5e4")
    assert last(run, "win_rate") > 0.75
    assert last(run, "unseen_value_error") < 0.8 * last(run, "constant_value_error")


def test_alphazero_learns_that_black_wins_on_three_lines_by_taking_the_centre():
    settings = "env=Go3", "env.kwargs.komi=0.5", "algo.simulations=16", "env.num_envs=32"
    run = train_go("alphazero", *settings, "algo.lr=5e-3", "algo.reuse=2", "total_steps=6000")
    assert last(run, "black_win_rate") > 0.85


def test_advantages_by_hand():
    value, results = np.array([[0.2, 0.5], [0.6, np.nan]]), np.array([1.0, -1.0])
    assert advantages(value, results, 1.0)[:, 0] == pytest.approx([0.8, 0.4])
    assert advantages(value, results, 0.5)[0] == pytest.approx([0.4 + 0.5 * 0.4, -1.5])


@pytest.mark.parametrize(("mixing", "value"), [(0, 0.2), (0.5, -0.4), (1, -1)])
def test_a_leaf_mixes_the_value_and_the_playout(mixing, value):
    def evaluator(planes):
        return np.zeros((len(planes), 26), np.float32), np.full(len(planes), 0.2)

    roots, mcts = np.array([played(5, "").board]), BatchedMCTS(1, 2, 26, 1, 1.0)
    mcts.simulate(
        GoLeaves(roots, 100, 1, evaluator, mixing, 0), np.ones(1, np.int64)
    )  # Black loses
    assert mcts.values[0] == pytest.approx(value)


def test_muon_steps_matrices_orthogonally_and_the_rest_as_adam_does():
    def first_step(method):
        matrix, vector = torch.zeros(16, 64, requires_grad=True), torch.zeros(3, requires_grad=True)
        optimizer = Optimizer(Weights([matrix, vector]), method, None)
        optimizer.apply([gradient, torch.tensor([1.0, -2.0, 3.0])], torch.tensor(0.1))
        return matrix.detach(), vector.detach()

    gradient = torch.randn(16, 64, generator=torch.Generator().manual_seed(0))
    gradient *= torch.linspace(0.1, 1, 16)[:, None]
    (matrix, vector), (u, _, v) = first_step("muon"), torch.linalg.svd(gradient, False)
    along = u.T @ matrix @ v.T / (-0.1 * 0.2 * 64**0.5)
    assert torch.allclose(along, torch.eye(16), atol=0.35)
    assert torch.equal(vector, first_step("adam")[1])


@pytest.mark.parametrize("algo", ["alphago", "alphazero"])
def test_a_run_resumes_exactly_from_each_checkpoint(algo):
    steps = {"alphago": 1200, "alphazero": 480}[algo]
    every = f"checkpoint.every_steps={steps * 5 // 24}", f"log.every_steps={steps // 12}"
    run = train_go(algo, f"total_steps={steps}", *every, "checkpoint.keep=10")
    whole, logged = networks(run), curves(run.dir)
    saved = sorted(Checkpoints(run.dir).folder.iterdir())
    assert len(saved) > 3
    for kept in range(len(saved) - 1, 0, -1):
        for path in [*saved[kept:], run.dir / "result.json"]:
            path.unlink()
        drlcli.resume(run)
        assert same(networks(run), whole)
        assert curves(run.dir) == logged


def test_stages_can_be_run_apart_and_each_leaves_the_others_alone():
    cloned = train_go("alphago", "algo.stages=clone", "total_steps=300")
    valued = train_go("alphago", "algo.stages=value", "total_steps=300", f"init={cloned.dir}")
    first, second = (read_go_player(run.dir)["networks"] for run in (cloned, valued))
    assert (list(first), list(second)) == (["prior"], ["prior", "value"])
    assert same(first["prior"], second["prior"])
    assert not same(second["value"], second["prior"])
    zero = train_go("alphazero", f"init={valued.dir}", "algo.lr=0", "total_steps=10")
    assert same(networks(zero), networks(cloned))
    again = train_go("alphago", "algo.stages=clone", "total_steps=300", f"init={valued.dir}")
    assert list(read_go_player(again.dir)["networks"]) == ["prior"]


def test_an_extended_run_goes_on_with_its_last_stage():
    run = train_go("alphago")
    before = read_go_player(run.dir)["networks"]
    after = read_go_player(drlcli.resume(run, "total_steps=3600").dir)["networks"]
    assert [same(before[role], after[role]) for role in before] == [True, True, False]


def test_the_full_board_and_a_sweep(capsys):
    few = "algo.simulations=1", "env.num_envs=1", "algo.reuse=0.1", "eval.final_episodes=0"
    assert train_go("alphazero", "env=Go19", *few, "total_steps=1").result["steps"] > 100
    assert main(["train", "-m", *small_go("alphago", "seed=0,1", "total_steps=300")]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["algo=alphago", "env=Go9"], "records=FOLDER"),
        (["algo=alphago", "env=Go9", "records=nowhere"], "There is no"),
        (["algo=alphago", "env=Go9", "algo.stages=[value,clone]"], "in the order"),
        (["algo=alphazero"], "env=Go9"),
        (["algo=alphazero", "env=Go26"], "Go2 to Go25"),
        (["algo=alphazero", "env=Go9", "env.kwargs.comi=1"], "env.kwargs.komi"),
        (["algo=alphazero", "env=Go9", "net.hidden=[8,16]"], "all are the same"),
        (["algo=alphazero", "env=Go9", "env.frame_stack=2"], "does not apply"),
        (["algo=ppo", "env=go9"], "algo=alphazero"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(UserError, match=message):
        drlcli.train(*arguments)
    assert not Path("outputs").exists()
