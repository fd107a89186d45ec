# @package _global_
algo:
  lr: [3e-3, 0]
  epochs: 8
  minibatches: 2
total_steps: 61_440
