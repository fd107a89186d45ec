# @package _global_
# One step of each network on each transition, with q as the weight.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  gamma: 0.9
  lr: [1e-2, 0]
  beta: [3e-4, 0]
  form: sampled
  weight: q
  rollout_steps: 1
  entropy_coef: 0.0
env:
  num_envs: 1
net:
  normalize_obs: false
total_steps: 50_000
