# @package _global_
algo:
  rollout_steps: 16
  alpha: [3e-3, 0]
  beta: [5e-4, 0]
  entropy_coef: 1e-3
  gae_lambda: 0.95
env:
  num_envs: 32
total_steps: 300_000
