# @package _global_
# n-step returns, as they are.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  lr: 1e-3
  gae_lambda: 1.0
  normalize_advantages: false
net:
  normalize_obs: false
