# @package _global_
algo:
  gamma: 0.995
  rollout_steps: 16
  optimizer: muon
  lr: [3e-3, 0]
  alpha: [3e-3, 0]
  gae_lambda: 0.95
  entropy_coef: 0.0
net:
  activation: relu
env:
  num_envs: 8
total_steps: 500_000
