algo:
  name: ppo
  _target_: drlcli.algos.ppo.PPO
  gamma: 0.99
  lr:
  - 0.002
  - 0.0
  alpha:
  - 0.002
  - 0.0
  optimizer: adam
  max_grad_norm: 0.5
  rewards: scaled
  noise_hold: 1.0
  beta:
  - 0.002
  - 0.0
  entropy_coef: 0.0
  rollout_steps: 8
  objective: clip
  clip_eps: 0.2
  kl_coef: 1.0
  kl_target: 0.01
  stop_kl: null
  epochs: 2
  minibatches: 2
  gae_lambda: 0.9
  normalize_advantages: true
  value_coef: 1.0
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
  activation: tanh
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
  every_steps: 48
  episodes: 1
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
