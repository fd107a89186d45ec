# @package _global_
# The objective alone, with nothing normalised.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  lr: 1e-2
  normalize_advantages: false
  entropy_coef: 0.0
  gae_lambda: 0.95
net:
  normalize_obs: false
