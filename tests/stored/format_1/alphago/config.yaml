algo:
  name: alphago
  _target_: drlcli.go.alphago.AlphaGo
  gamma: 1.0
  lr:
  - 0.005
  - 0.0
  alpha:
  - 0.005
  - 0.0
  optimizer: muon
  max_grad_norm: 5.0
  rewards: raw
  noise_hold: 1.0
  beta:
  - 0.005
  - 0.0
  liberty_planes: true
  batch_size: 8
  value_coef: 1.0
  owner_coef: 1.5
  mixing: 0.5
  opponent_simulations: 2
  stages:
  - clone
  - reinforce
  - value
  shares:
  - 2.0
  - 3.0
  - 3.0
  records:
  - /project/tests/stored/games.sgf
  held_out: 0.0
  record_value_coef: 0.2
  reinforce_beta:
  - 0.0003
  - 0.0
  gae_lambda: 0.9
  clip_eps: 0.2
  opponents: 1
  positions_per_game: 16
env:
  id: Go5
  kwargs:
    komi: 7.5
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
  - 2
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
