# @package _global_
# Proximal policy optimisation with the clipped ratio. Any actions.
algo:
  name: ppo
  _target_: drlcli.algos.ppo.PPO
  objective: clip
  lr: [2e-3, 0]
  beta: ${.lr}
  clip_eps: 0.2
  kl_coef: 1.0
  kl_target: 0.01
  stop_kl: null
  rollout_steps: 128
  epochs: 10
  minibatches: 4
  gae_lambda: 0.9
  normalize_advantages: true
  entropy_coef: 0.0
  value_coef: 1.0
  max_grad_norm: 0.5
  rewards: scaled
env:
  num_envs: 8
total_steps: 500_000
