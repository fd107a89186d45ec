# @package _global_
# Held noise swings the car far enough to find the goal.
algo:
  rollout_steps: 32
  noise_hold: 16
  beta: [5e-4, 0]
  normalize_advantages: true
  alpha: ${.lr}
  entropy_coef: 1e-3
  gae_lambda: 0.95
env:
  num_envs: 32
total_steps: 300_000
