# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  epochs: 4
  noise_hold: 16
total_steps: 100_000
