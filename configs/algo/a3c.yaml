# @package _global_
# Advantage actor-critic in asynchronous worker processes. Any actions.
defaults:
  - a2c
  - _self_
algo:
  name: a3c
  _target_: drlcli.algos.a2c.A3C
  workers: 2
threads: 1
