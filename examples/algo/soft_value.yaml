# @package _global_
algo:
  name: soft_value
  _target_: examples/soft_value.py:SoftValue
  lr: 2e-3
  temperature: 0.1
  width: 64
  buffer_size: 100_000
  batch_size: 128
  learning_starts: 1000
  train_every: 1
  gradient_steps: 1
  n_step: 1
  tau: 0.01
  max_grad_norm: null
  rewards: auto
env:
  num_envs: 1
total_steps: 20_000
