# @package _global_
algo:
  opponent_simulations: 32
env:
  num_envs: 64
