algo:
  name: sac
  _target_: drlcli.algos.sac.SAC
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
  temperature: 1.0
  tune_temperature: true
  target_entropy: -1.0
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
  normalize_obs: false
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
