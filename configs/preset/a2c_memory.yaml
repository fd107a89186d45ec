# @package _global_
algo:
  rollout_steps: 32  # gradients reach no further back
net:
  hidden: [64]
  memory_size: 64
