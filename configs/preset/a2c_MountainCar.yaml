# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  rollout_steps: 200
  gae_lambda: 0.98
  noise_hold: 8
  lr: [1e-2, 0]
  gamma: 0.98
  normalize_advantages: true
  entropy_coef: [0.1, 0]
env:
  num_envs: 4
total_steps: 3_000_000
