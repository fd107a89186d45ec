# @package _global_
algo:
  lr: [2e-3, 0]
  rollout_steps: 128
  epochs: 3
  minibatches: 4
  entropy_coef: 0.005
env:
  num_envs: 16
total_steps: 1_000_000
