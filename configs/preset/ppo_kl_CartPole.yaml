# @package _global_
algo:
  lr: [3e-3, 0]
  epochs: 8
  minibatches: 2
  gae_lambda: 0.95
total_steps: 61_440
