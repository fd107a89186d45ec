algo:
  name: td3
  _target_: drlcli.algos.td3.TD3
  gamma: 0.99
  lr: 0.001
  alpha: 0.001
  optimizer: adam
  max_grad_norm: null
  rewards: raw
  noise_hold: 1.0
  buffer_size: 64
  batch_size: 8
  learning_starts: 16
  train_every: 1
  gradient_steps: 1
  n_step: 1
  tau: 0.005
  beta: 0.001
  explore_noise: 0.1
  target_noise: 0.2
  target_noise_clip: 0.5
  policy_delay: 2
env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  num_envs: 2
  max_episode_steps: null
  frame_stack: 1
  drop: []
  backend: auto
  workers: auto
  import_path: /project
net:
  hidden:
  - 4
  activation: relu
  initial_std: 1.0
  normalize_obs: true
  module: null
  kwargs: {}
preset: null
seed: 0
total_steps: 96
init: null
device: cpu
compile: false
precision: fp32
threads: 1
eval:
  every_steps: null
  episodes: 0
  final_episodes: 2
  max_episode_steps: 10000
stop:
  at_return: null
  after_seconds: null
log:
  every_steps: 48
  info: []
checkpoint:
  every_seconds: 60.0
  every_steps: null
  keep: 2
