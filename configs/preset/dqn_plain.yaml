# @package _global_
# One TD step on each transition, with no replay and no target network.
algo:
  optimizer: sgd
  max_grad_norm: null
  rewards: raw
  gamma: 0.8  # with nothing to steady it, Q diverges where it looks much further ahead
  lr: [3e-3, 0]
  replay: false
  target_network: none
  train_every: 1
  n_step: 1
  double: false
  dueling: false
  huber: false
  noise_hold: 1
env:
  num_envs: 1
net:
  normalize_obs: false
total_steps: 100_000
