# @package _global_
algo:
  alpha: [3e-3, 0]
  beta: [5e-4, 0]
env:
  num_envs: 128
total_steps: 300_000
