# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  batch_size: 128
  train_every: 4
  learning_starts: 10000
  noise_hold: 20
  lr: [1e-3, 0]
  tau: 0.02
  n_step: 5
  gamma: 0.999
  temperature: 0.1
net:
  hidden: [64, 64]
total_steps: 60_000
