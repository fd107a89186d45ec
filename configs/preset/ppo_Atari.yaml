# @package _global_
algo:
  lr: [5e-4, 0]
  clip_eps: 0.2
  rollout_steps: 64
  epochs: 3
  minibatches: 8
  gae_lambda: 0.9
  entropy_coef: 0.01
env:
  num_envs: 16
net:
  hidden: []
total_steps: 5_000_000
