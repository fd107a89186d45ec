# @package _global_
algo:
  stream_layers: 0  # as it was tuned
  batch_size: 128
  train_every: 8
  noise_hold: 2
  n_step: 4
  gamma: 0.98
  explore_end: 0.1
  explore_fraction: 0.7
  target_every: 2000
  lr: [2e-3, 0]
  buffer_size: 300_000
env:
  num_envs: 8
net:
  hidden: [64, 64]
total_steps: 800_000
