# @package _global_
algo:
  entropy_coef: [0.01, 0]
  alpha: ${.lr}
  gae_lambda: 0.95
env:
  num_envs: 32
total_steps: 2_000_000
