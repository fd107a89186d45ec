# @package _global_
algo:
  alpha: [3e-3, 0]
  beta: [1e-3, 0]
  entropy_coef: [0.01, 0]
  rewards: raw
env:
  num_envs: 128
total_steps: 1_000_000
