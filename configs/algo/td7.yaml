# @package _global_
# TD3 on learned codes of states and actions. Bounded Box actions.
algo:
  name: td7
  _target_: drlcli.algos.td7.TD7
  lr: 3e-4
  beta: ${.lr}
  explore_noise: 0.1
  target_noise: 0.2
  target_noise_clip: 0.5
  policy_delay: 2
  copy_every: 250
  priority_exponent: 0.4
  buffer_size: 1_000_000
  batch_size: 256
  learning_starts: 25_000
  train_every: 1
  gradient_steps: 1
  n_step: 1
  her: false
  max_grad_norm: null
  rewards: auto
env:
  num_envs: 1
net:
  hidden: [256, 256]
  activation: relu
  normalize_obs: false
total_steps: 300_000
