# @package _global_
algo:
  lr: [1e-3, 1e-4]
  learning_starts: 10000
  train_every: 2
  tau: 0.01
net:
  normalize_obs: false
total_steps: 1_000_000
