# @package _global_
# One-step actor-critic. Any actions.
algo:
  name: actor_critic
  _target_: drlcli.algos.actor_critic.ActorCritic
  form: sampled
  weight: td_error
  lr: [2e-3, 0]
  beta: ${.lr}
  rollout_steps: 1
  entropy_coef: 0.0
  max_grad_norm: 0.5
  rewards: scaled
env:
  num_envs: 64
total_steps: 500_000
