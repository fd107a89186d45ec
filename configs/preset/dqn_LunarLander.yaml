# @package _global_
algo:
  batch_size: 128
  noise_hold: 1
env:
  num_envs: 4
total_steps: 300_000
