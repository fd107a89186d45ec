# @package _global_
# Go: clone game records, then the policy gradient, then a value network.
algo:
  name: alphago
  _target_: drlcli.go.alphago.AlphaGo
  stages: [clone, reinforce, value]
  shares: [2, 3, 3]
  records: []
  held_out: 0.05
  lr: [5e-3, 0]
  beta: ${.lr}
  reinforce_beta: [3e-4, 0]
  optimizer: muon
  max_grad_norm: 5.0
  liberty_planes: true
  batch_size: 256
  record_value_coef: 0.2
  value_coef: 1.0
  owner_coef: 1.5
  gae_lambda: 0.9
  clip_eps: 0.2
  opponents: 10
  positions_per_game: 16
  mixing: 0.5
  opponent_simulations: 200
  gamma: 1
  rewards: raw
env:
  num_envs: 256
net:
  hidden: [32, 32, 32, 32, 32, 32]
  activation: relu
total_steps: 8_000_000
