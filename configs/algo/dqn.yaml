# @package _global_
# Deep Q-learning: double, dueling, n-step, with replay. Discrete actions.
algo:
  name: dqn
  _target_: drlcli.algos.dqn.DQN
  lr: [1e-3, 0]
  explore_start: 1.0
  explore_end: 0.05
  explore_fraction: 0.2
  replay: true
  buffer_size: 100_000
  batch_size: 64
  learning_starts: 1000
  train_every: 4
  gradient_steps: 1
  n_step: 3
  her: false
  target_network: hard
  target_every: 500
  tau: 0.01
  double: true
  dueling: true
  stream_layers: 1
  quantiles: null
  huber: false
  prioritized: false
  priority_exponent: 0.6
  importance_exponent: [0.4, 1]
  noise_hold: 3
  max_grad_norm: 10.0
  rewards: auto
env:
  num_envs: 1
net:
  hidden: [128, 128]
  activation: relu
total_steps: 200_000
