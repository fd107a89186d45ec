# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  epochs: 4
  lr: [2e-3, 0]
  noise_hold: 8
  gae_lambda: 0.98
  entropy_coef: [0.01, 0]
env:
  num_envs: 16
total_steps: 1_500_000
