# @package _global_
algo:
  epochs: 4
  gamma: 0.97
  gae_lambda: 0.9
  lr: [3e-3, 0]
env:
  num_envs: 16
net:
  activation: relu
  initial_std: 0.5
total_steps: 1_200_000
