%YAML 1.2
---
algo:
  name: dqn
  _target_: drlcli.algos.dqn.DQN
  gamma: 0.99
  lr:
  - 0.001
  - 0.0
  alpha:
  - 0.001
  - 0.0
  optimizer: adam
  max_grad_norm: 10.0
  rewards: auto
  noise_hold: 3.0
  buffer_size: 100
  batch_size: 16
  learning_starts: 100
  train_every: 4
  gradient_steps: 1
  n_step: 3
  tau: 0.01
  explore_start: 1.0
  explore_end: 0.05
  explore_fraction: 0.2
  replay: true
  target_network: hard
  target_every: 500
  double: true
  dueling: true
  stream_layers: 1
  huber: false
  prioritized: true
  priority_exponent: 0.6
  importance_exponent:
  - 0.4
  - 1.0
env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  num_envs: 1
  max_episode_steps: null
  frame_stack: 1
  drop: []
  backend: gymnasium
  workers: auto
  import_path: /project
  copies: auto
  masks: auto
  pictures: bounded
net:
  hidden:
  - 16
  activation: relu
  initial_std: 1.0
  normalize_obs: true
  module: null
  kwargs: {}
preset: null
seed: 0
total_steps: 600
init: null
device: cpu
compile: false
precision: fp32
threads: 1
eval:
  every_steps: 300
  episodes: 2
  final_episodes: 5
  max_episode_steps: null
  actions: auto
stop:
  at_return: null
  after_seconds: null
log:
  every_steps: 100
  info: []
checkpoint:
  every_seconds: 60.0
  every_steps: null
  keep: 2
