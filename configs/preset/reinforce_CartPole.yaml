# @package _global_
algo:
  episodes: 8
  alpha: [5e-3, 0]
  beta: [3e-3, 0]
total_steps: 400_000
