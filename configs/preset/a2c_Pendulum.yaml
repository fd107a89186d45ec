# @package _global_
# With tanh layers the mean saturates far outside the torque's range.
algo:
  rollout_steps: 64
  normalize_advantages: true
  entropy_coef: 0.0
  gamma: 0.95
  lr: [1.5e-3, 0]
  gae_lambda: 0.9
  alpha: [5e-3, 0]
env:
  num_envs: 16
net:
  activation: relu
total_steps: 3_000_000
