# @package _global_
# The policy gradient from whole episodes. Any actions.
algo:
  name: reinforce
  _target_: drlcli.algos.reinforce.Reinforce
  lr: [3e-3, 0]
  beta: ${.lr}
  episodes: 4
  credit: to_go
  baseline: value
  entropy_coef: 0.0
  max_grad_norm: null
  rewards: scaled
env:
  num_envs: 4
total_steps: 500_000
