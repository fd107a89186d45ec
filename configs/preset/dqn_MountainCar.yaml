# @package _global_
algo:
  batch_size: 128
  train_every: 8
  noise_hold: 8
  lr: [2e-3, 0]
net:
  hidden: [64, 64]
total_steps: 300_000
