# @package _global_
algo:
  batch_size: 128
  lr: [3e-3, 0]
  gamma: 0.98
net:
  hidden: [64, 64]
  normalize_obs: false
total_steps: 15_000
