# @package _global_
# PPO with an adaptive KL penalty in place of the clip. Any actions.
defaults:
  - ppo
  - _self_
algo:
  name: ppo_kl
  objective: kl
