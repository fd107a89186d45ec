# @package _global_
algo:
  epochs: 4
  lr: [2e-3, 0]
  entropy_coef: [0.02, 0]
  gae_lambda: 0.95
env:
  num_envs: 16
total_steps: 2_500_000
