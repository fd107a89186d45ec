# @package _global_
# Each action is weighed by its episode's total reward, with no baseline.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  lr: 1e-4
  credit: trajectory
  baseline: none
  entropy_coef: 0.0
net:
  normalize_obs: false
