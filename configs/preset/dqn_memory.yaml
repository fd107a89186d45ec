# @package _global_
algo:
  batch_size: 512
  train_every: 64
  target_every: 4000
env:
  num_envs: 8
net:
  hidden: [64]
  memory_size: 64
  memory_steps: 32
