# @package _global_
algo:
  lr: [4e-4, 0]
  clip_eps: 0.1
  epochs: 4
  minibatches: 8
  entropy_coef: 0.01
env:
  num_envs: 16
net:
  hidden: []
total_steps: 5_000_000
