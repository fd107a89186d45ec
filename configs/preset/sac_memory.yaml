# @package _global_
algo:
  lr: [3e-3, 0]
  train_every: 8
net:
  hidden: [64, 64]
  memory_size: 32
  memory_steps: 16
  burn_in: 8
