# @package _global_
algo:
  rollout_steps: 256
  epochs: 10
  minibatches: 8
  lr: [4e-4, 0]
  gae_lambda: 0.95
env:
  num_envs: 8
net:
  hidden: [128, 128]
  activation: relu
  initial_std: 0.35
total_steps: 1_000_000
