# @package _global_
# The objective alone, with nothing normalised.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  gamma: 0.95
  lr: [2e-2, 0]
  normalize_advantages: false
  entropy_coef: 0.0
  gae_lambda: 0.95
net:
  normalize_obs: false
total_steps: 20_000
