# @package _global_
algo:
  lr: [3e-3, 0]
  epochs: 4
  minibatches: 8
  entropy_coef: 0.005
env:
  num_envs: 16
net:
  hidden: [64]
  activation: relu
  memory_size: 64
