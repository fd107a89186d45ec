import numpy as np
import pytest
from learners import learner_for, next_batch
from support import CONTINUOUS, ONE_PROCESS, curves, same_weights, train

import drlcli

COMMON = {
    "train/return",
    "train/episode_length",
    "train/grad_norm",
    "eval/return",
    "eval/final_return",
}
CRITIC, POLICY = {"train/td_error", "train/value_loss"}, {"train/policy_loss", "train/entropy"}
PPO_KL = CRITIC | POLICY | {"train/explained_variance", "train/kl"}
TAGS = {
    "ppo": PPO_KL | {"train/clip_fraction"},
    "ppo_kl": PPO_KL | {"train/kl_coef"},
    "a2c": CRITIC | POLICY | {"train/explained_variance"},
    "reinforce": CRITIC | POLICY | {"train/explained_variance"},
    "actor_critic": CRITIC | POLICY,
    "dqn": CRITIC | {"train/explore"},
    "sac": CRITIC | POLICY | {"train/temperature"},
    "td3": CRITIC | {"train/policy_loss"},
}


def task_for(algo):
    return "env=Pendulum" if algo in CONTINUOUS else "env=CartPole", "env.max_episode_steps=20"


@pytest.mark.parametrize("algo", ONE_PROCESS)
def test_one_command_gives_one_result_and_logs_what_it_has(algo):
    first, again, other = (
        train(algo, *task_for(algo), "algo.lr=1e-3", f"seed={seed}").dir for seed in (0, 0, 1)
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)
    assert curves(first) == curves(again)
    assert curves(first).keys() - {"train/entropy_coef"} == COMMON | TAGS[algo]


def test_a_schedule_is_followed_and_logged():
    run = train("ppo", "algo.clip_eps=[0.3,0.1]", "total_steps=128", "log.every_steps=32")
    steps, values = zip(*curves(run.dir)["train/clip_eps"], strict=True)
    assert (steps, values) == ((32, 64, 96, 128), pytest.approx((0.3, 0.25, 0.2, 0.15)))


@pytest.mark.parametrize(("rows", "minibatches"), [(10, 3), (10, 10), (10, 64), (1, 1)])
def test_minibatches_that_do_not_divide_drop_nothing(rows, minibatches):
    sizes = "env.num_envs=1", f"algo.rollout_steps={rows}", f"algo.minibatches={minibatches}"
    learner = learner_for("ppo", *sizes)
    for epoch in learner.agent.algorithm.shuffled(rows):
        assert set(epoch.ravel()) == set(range(rows))
    learner.advance(0.0)
    metrics = learner.drain()
    assert np.isfinite(list(metrics.values())).all()
    assert metrics["train/policy_loss"] != 0


@pytest.mark.parametrize(
    "case", ["dqn batch_size", "sac gradient_steps", "ppo minibatches", "reinforce episodes"]
)
def test_a_huge_count_is_refused_at_its_limit(case):
    algo, name = case.split()
    with pytest.raises(drlcli.UserError, match=rf"algo\.{name}.*(1048576|100000)\b"):
        train(algo, *task_for(algo), f"algo.{name}=1e7")


def test_stop_kl_skips_the_remaining_epochs():
    def updates(limit):
        learner = learner_for("ppo", "algo.epochs=6", "algo.lr=0.01", f"algo.stop_kl={limit}")
        learner.advance(0.0)
        return learner.agent.algorithm.update.calls

    assert (updates(1e-9), updates(100), updates("null")) == (2, 12, 12)


@pytest.mark.parametrize(("target", "coefs"), [(1e-12, [1, 2, 4, 8]), (10, [1, 0.5, 0.25, 0.125])])
def test_the_kl_penalty_adapts_after_each_rollout(target, coefs):
    words = "algo.kl_coef=1", f"algo.kl_target={target}", "total_steps=128", "log.every_steps=32"
    assert [coef for _, coef in curves(train("ppo_kl", *words).dir)["train/kl_coef"]] == coefs


def test_reinforce_takes_whole_episodes_from_parallel_environments():
    learner = learner_for("reinforce", "env.num_envs=3", "algo.episodes=5")
    batches = [next_batch(learner) for _ in range(2)]
    for batch in batches:
        starts, ends = np.flatnonzero(batch.age == 0), np.flatnonzero(batch.terminated)
        assert [0, *(ends + 1)] == [*starts, len(batch.age)]
        assert len(starts) == 5
    assert learner.steps == sum(len(batch.age) for batch in batches)


def test_the_main_job_solves_cartpole():
    assert drlcli.train("seed=3", "eval.final_episodes=100").eval_return == 500


@pytest.mark.parametrize("algo", ["ppo", "actor_critic"])
def test_the_td_error_is_logged_in_the_environments_rewards(algo):
    """With a critic that is 0 everywhere, every TD error is CartPole's reward of 1."""
    learner = learner_for(algo, "algo.rewards=scaled", "algo.lr=0")
    learner.agent.algorithm.critic_optimizer.weights.flat.zero_()
    for _ in range(8):
        learner.advance(0.0)
    assert learner.agent.model.value_scale > 2
    assert learner.drain()["train/td_error"] == pytest.approx(1)
