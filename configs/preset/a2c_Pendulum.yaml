# @package _global_
# With tanh layers the mean saturates far outside the torque's range.
algo:
  rollout_steps: 64
  normalize_advantages: true
  entropy_coef: 0.0
  gamma: 0.95
  lr: [3e-3, 0]
  gae_lambda: 0.9
  alpha: ${.lr}
env:
  num_envs: 4
net:
  activation: relu
  initial_std: 0.5
total_steps: 1_500_000
