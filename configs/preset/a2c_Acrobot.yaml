# @package _global_
algo:
  entropy_coef: [0.003, 0]
env:
  num_envs: 32
total_steps: 700_000
