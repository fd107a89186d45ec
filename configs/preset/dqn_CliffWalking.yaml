# @package _global_
algo:
  # Q-learning proper. A longer return counts exploration's falls, and so keeps away from the edge.
  n_step: 1
total_steps: 100_000
