# @package _global_
algo:
  batch_size: 128
  train_every: 8
  n_step: 8
  target_every: 1000
  noise_hold: 1
net:
  hidden: [64, 64]
total_steps: 150_000
