# @package _global_
# Go: one network, taught by its own search.
algo:
  name: alphazero
  _target_: drlcli.go.alphazero.AlphaZero
  lr: [2e-3, 0]
  beta: ${.lr}
  optimizer: muon
  max_grad_norm: 5.0
  liberty_planes: true
  batch_size: 256
  simulations: 16
  candidates: 8
  value_scale: 0.1
  exploration: 1.5
  buffer_size: 100_000
  reuse: 4.0
  value_coef: 1.0
  owner_coef: 1.5
  mixing: 0.0
  opponent_simulations: 200
  gamma: 1
  rewards: raw
env:
  num_envs: 64
net:
  hidden: [32, 32, 32, 32, 32, 32]
  activation: relu
total_steps: 1_000_000
