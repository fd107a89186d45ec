"""`drl show`. Most tests read the figure's own data, since rendering it takes a second."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from go_support import train_go
from gymnasium import spaces
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.quiver import Quiver
from support import ONE_PROCESS, train
from toy_envs import Toy

import drlcli
from drlcli.cli.main import main
from drlcli.pictures import playing
from drlcli.pictures.episode import returns_after

BOX = spaces.Box(-1, 1, (3,))
SPACES = {
    "line": (spaces.Box(-1, 1, (1,)), spaces.Box(0, 5, (6,))),
    "choices": (spaces.Discrete(7, start=-2), spaces.MultiDiscrete([2, 30], start=[1, 0])),
    "nested": (
        spaces.Dict({"$a$": spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), "b": BOX}),
        spaces.Dict(gear=spaces.Discrete(2), push=spaces.Box(-np.inf, np.inf, (1,))),
    ),
    "pictures": (spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.Discrete(1)),
}


def spaced(kind):
    return Toy(*SPACES[kind])


@pytest.fixture
def drawn(monkeypatch):
    """Runs the command, and gives its panels by their titles."""
    figures = []
    monkeypatch.setattr(playing, "_MORE_STEPS", 60)
    monkeypatch.setattr(playing, "_WANDERING_STEPS", 1500)
    monkeypatch.setattr(
        Figure, "savefig", lambda self, path, **_: (figures.append(self), path.touch())
    )

    def show(*words):
        assert main(["show", *map(str, words)]) == 0
        panels = {}
        for axes in figures[-1].axes:
            panels.setdefault(axes.get_title("left"), []).append(axes)
        return panels

    return show


def arrows(axes):
    """The longest in each cell, as (dx, dy) by (x, y)."""
    every = (each for each in axes.collections if isinstance(each, Quiver))
    found = (row for each in every for row in zip(each.X, each.Y, each.U, each.V, strict=True))
    by_length = sorted(found, key=lambda row: np.hypot(*row[2:]))
    return {(x, y): (np.sign(dx), np.sign(dy)) for x, y, dx, dy in by_length}


def value_iteration(table, gamma):
    values = np.zeros(len(table))
    for _ in range(100):
        for state, actions in table.items():
            values[state] = max(
                sum(p * (r + gamma * values[to] * (not done)) for p, to, r, done in outcomes)
                for outcomes in actions.values()
            )
    return values


def test_dqn_is_drawn_along_the_cliff_with_the_values_of_value_iteration(drawn):
    quick = "total_steps=2e4 algo.target_every=100 net.hidden=[64] algo.lr=[5e-3,0] threads=1"
    unscored = "eval.episodes=0", "eval.final_episodes=0"
    run = drlcli.train("algo=dqn", "env=CliffWalking", *quick.split(), *unscored)
    panels = drawn(run.dir)
    (value_map, values), [policy] = panels["value"], panels["policy"]

    path = [(0, 3), *((x, 2) for x in range(12)), (11, 3)]
    assert [*map(tuple, value_map.lines[0].get_xydata())] == path
    assert [arrows(policy)[cell] for cell in path[:-1]] == [*map(tuple, np.diff(path, axis=0))]
    assert value_map.yaxis_inverted()

    true = value_iteration(gymnasium.make("CliffWalking-v1").unwrapped.P, 0.99)
    expected, cells = [true[12 * y + x] for x, y in path[:-1]], value_map.images[0].get_array()
    assert [cells[y, x] for x, y in path[:-1]] == pytest.approx(expected, abs=0.1)
    assert values.lines[0].get_ydata() == pytest.approx(expected, abs=0.1)
    assert values.lines[1].get_ydata() == pytest.approx(expected)
    assert cells.mask[3, 1:].all()


def test_a_slippery_grids_arrows_are_the_moves_that_were_meant(drawn):
    panels = drawn(train("ppo", "env=FrozenLake-v1", "total_steps=2").dir)
    [table] = panels["action probabilities; a dot marks the action taken"]
    assert [each.get_text() for each in table.get_yticklabels()] == ["← 0", "↓ 1", "→ 2", "↑ 3"]
    assert panels["value"][0].images[0].get_array().shape == (4, 4)


def test_a_map_holds_what_the_policy_says_there(drawn):
    run = train("sac", "env=MountainCarContinuous")
    panels = drawn(run.dir, "x=1", "y=0", "steps=20")
    image = panels["value"][0].images[0]
    left, right, bottom, top = image.get_extent()
    i, j, side = 7, 60, len(image.get_array())
    obs = [bottom + (top - bottom) * (j + 0.5) / side, left + (right - left) * (i + 0.5) / side]
    assert image.get_array()[j, i] == pytest.approx(run.policy.value(obs), abs=1e-4)
    action = panels["greedy action"][0].images[0].get_array()[j, i]
    assert action == pytest.approx(run.policy.act(obs, deterministic=True)[0], abs=1e-4)
    assert len(panels["value"][1].lines[0].get_ydata()) == 20


@pytest.mark.parametrize("algo", ONE_PROCESS)
def test_every_algorithm_gets_curves_maps_and_an_episode(algo, drawn):
    is_continuous = algo in ("sac", "td3")
    env = ["env=Pendulum", "env.max_episode_steps=20"] if is_continuous else ["env=CartPole"]
    panels = drawn(train(algo, *env, *["algo.baseline=none"] * (algo == "reinforce")).dir)
    assert len(panels.get("value", ())) == 2 * (algo != "reinforce")
    policy = "greedy action" if is_continuous else "likeliest action"
    assert [title for title in panels if title.startswith(policy)]
    assert panels["return"][0].lines and "reward" in panels


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        ("line", "action 1"),
        ("choices", "probabilities of action 1"),
        ("nested", "greedy push"),
        ("pictures", "step 2"),
    ],
)
def test_every_kind_of_space_is_drawn(kind, title, drawn):
    env = f"env={__file__}:spaced", f"env.kwargs.kind={kind}"
    assert title in drawn(train("ppo", *env, "env.frame_stack=2", "total_steps=2").dir)


def test_a_go_run_gets_its_curves_and_boards(drawn):
    panels = drawn(train_go("alphazero").dir)
    [board] = [each[0] for title, each in panels.items() if title.startswith("move 1, Black")]
    assert board.patches and board.texts
    assert [title for title in panels if title.startswith("train/")]


def test_the_file_is_a_picture_in_the_runs_folder(monkeypatch, capsys):
    monkeypatch.setattr(playing, "_MORE_STEPS", 9)
    env = f"env={__file__}:spaced", "env.kwargs.kind=nested", "hydra.run.dir=run"
    train("ppo", *env, "total_steps=2")
    assert main(["show", "run", "x=$a$.0", "y=b.2", "actions=sampled"]) == 0
    assert capsys.readouterr().out == "Wrote run/learned.png\n"
    assert imread("run/learned.png").std() > 0.1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run x=7", "no dimension '7'. It has: 0, 1, 2, 3."),
        ("run x=1 y=1", "the same dimension"),
        ("run columns=2", "needs an observation that is one choice"),
        ("run out=what.gif", "should end in .png"),
        ("nowhere", "There is no policy at nowhere"),
        ("go9 x=1", "x does not apply to a Go player"),
    ],
)
def test_mistakes_are_named(words, message, capsys, monkeypatch):
    monkeypatch.setattr(playing, "_MORE_STEPS", 0)
    train("ppo", "total_steps=2", "hydra.run.dir=run")
    assert main(["show", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("run/learned.png").exists()


def test_returns_are_discounted_from_each_step():
    assert returns_after(np.array([1, 0, 4]), 0.5, 8).tolist() == [3, 4, 8]
