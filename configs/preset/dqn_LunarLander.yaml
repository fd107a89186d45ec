# @package _global_
algo:
  stream_layers: 0  # as it was tuned
  batch_size: 128
  noise_hold: 1
env:
  num_envs: 4
total_steps: 300_000
