defaults:
  - ppo
  - _self_

name: smooth_ppo
_target_: examples/smooth_ppo.py:SmoothPPO
reach: 0.2
