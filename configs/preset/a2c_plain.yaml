# @package _global_
# n-step returns, as they are.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  gamma: 0.95
  lr: [1e-2, 0]
  gae_lambda: 1.0
  normalize_advantages: false
  alpha: ${.lr}
  entropy_coef: 1e-3
env:
  num_envs: 16
net:
  normalize_obs: false
total_steps: 100_000
