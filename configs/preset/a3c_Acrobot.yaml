# @package _global_
algo:
  entropy_coef: [0.003, 0]
  alpha: ${.lr}
  gae_lambda: 0.95
env:
  num_envs: 32
total_steps: 500_000
