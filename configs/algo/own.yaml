# @package _global_
# Nothing but the shared keys: the base for an algorithm of your own.
algo:
  name: own
