# @package _global_
algo:
  epochs: 8
  rollout_steps: 256
  minibatches: 8
  gamma: 0.999
  gae_lambda: 0.98
  lr: [2e-3, 0]
  entropy_coef: [0.01, 0]
env:
  num_envs: 16
total_steps: 600_000
