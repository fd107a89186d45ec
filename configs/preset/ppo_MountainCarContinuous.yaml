# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  epochs: 4
  noise_hold: 16
  lr: [1e-3, 0]
  gae_lambda: 0.95
total_steps: 100_000
