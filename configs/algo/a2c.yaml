# @package _global_
# Advantage actor-critic, with environments in step. Any actions.
algo:
  name: a2c
  _target_: drlcli.algos.a2c.A2C
  lr: [2e-3, 0]
  alpha: [1e-2, 0]  # a critic that lags lets the policy settle on its mistakes
  beta: ${.lr}
  rollout_steps: 8
  gae_lambda: 0.8
  normalize_advantages: false
  entropy_coef: [0.02, 0]
  value_coef: 1.0
  max_grad_norm: 0.5
  rewards: scaled
env:
  num_envs: 8
total_steps: 500_000
