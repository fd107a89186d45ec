# @package _global_
algo:
  lr: [1e-3, 1e-4]
  learning_starts: 10000
  train_every: 4
  tau: 0.02
  n_step: 2
total_steps: 1_000_000
