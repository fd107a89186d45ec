# @package _global_
# Soft actor-critic. Bounded Box actions.
algo:
  name: sac
  _target_: drlcli.algos.sac.SAC
  lr: 1e-3
  beta: ${.lr}
  temperature: 1.0
  tune_temperature: true
  target_entropy: auto
  target_entropy_per_dimension: false
  buffer_size: 1_000_000
  batch_size: 256
  learning_starts: 1000
  train_every: 1
  gradient_steps: 1
  n_step: 1
  her: false
  tau: 0.005
  max_grad_norm: null
  rewards: auto
env:
  num_envs: 1
net:
  hidden: [256, 256]
  activation: relu
total_steps: 100_000
