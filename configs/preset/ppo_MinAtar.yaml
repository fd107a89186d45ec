# @package _global_
algo:
  lr: [2e-3, 0]
  epochs: 3
  minibatches: 8
  rollout_steps: 64
  entropy_coef: 0.01
  gae_lambda: 0.95
env:
  num_envs: 32
net:
  hidden: []
total_steps: 2_000_000
