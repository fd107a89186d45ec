# @package _global_
# Twin delayed DDPG. Bounded Box actions.
algo:
  name: td3
  _target_: drlcli.algos.td3.TD3
  lr: 1e-3
  beta: ${.lr}
  explore_noise: 0.1
  target_noise: 0.2
  target_noise_clip: 0.5
  policy_delay: 2
  buffer_size: 1_000_000
  batch_size: 256
  learning_starts: 1000
  train_every: 1
  gradient_steps: 1
  n_step: 1
  her: false
  tau: 0.005
  max_grad_norm: null
  rewards: auto
env:
  num_envs: 1
net:
  hidden: [256, 256]
  activation: relu
total_steps: 100_000
