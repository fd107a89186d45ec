# @package _global_
algo:
  lr: [4e-3, 0]
  rollout_steps: 128
  epochs: 5
  minibatches: 2
  gae_lambda: 0.95
env:
  num_envs: 8
total_steps: 30_720
