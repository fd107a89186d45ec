# @package _global_
algo:
  lr: 1e-4
  batch_size: 32
  buffer_size: 500_000
  learning_starts: 20000
  target_every: 8000
  explore_end: 0.01
  explore_fraction: 0.1
  huber: true
env:
  num_envs: 4
net:
  hidden: [512]  # one for V and one for A
total_steps: 5_000_000
