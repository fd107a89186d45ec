# @package _global_
# Short rollouts settle for hovering.
algo:
  gamma: 0.999
  rollout_steps: 128
  alpha: [2e-2, 0]
  beta: [1e-2, 0]
  gae_lambda: 0.98
  entropy_coef: 0.003
  normalize_advantages: true
env:
  num_envs: 8
total_steps: 500_000
