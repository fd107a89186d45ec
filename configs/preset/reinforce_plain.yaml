# @package _global_
# Each action is weighed by its episode's total reward, with no baseline.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  lr: [1e-4, 0]  # the gradient grows with the square of an episode's length
  episodes: 16
  credit: trajectory
  baseline: none
  entropy_coef: 0.0
env:
  num_envs: 16
net:
  normalize_obs: false
total_steps: 300_000
