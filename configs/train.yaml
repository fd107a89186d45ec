# Later entries win, and what you type wins over all. `drl train --help` describes every key.
defaults:
  - _self_
  - launching
  - algo: ppo
  - optional preset: ${algo}_${env}
  - env: CartPole
  - net: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

algo:
  gamma: 0.99
  alpha: ${.lr}
  optimizer: adam
  noise_hold: 1

env:
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  frame_stack: 1
  drop: []
  backend: auto
  workers: auto
  copies: auto
  masks: auto
  pictures: bounded
  import_path: ${drl.cwd:}

net:
  hidden: [64, 64]
  activation: tanh
  initial_std: 1.0
  normalize_obs: true
  module: null
  kwargs: {}
  share_encoder: true
  memory: null
  memory_size: 128
  memory_steps: 64
  burn_in: 16

seed: 0
init: null
device: cpu
compile: true
precision: auto
threads: auto
callbacks: []

eval:
  every_steps: null
  episodes: 10
  final_episodes: 20
  max_episode_steps: null
  actions: auto
  metric: return
  mode: max
  env: # null is training's
    id: null
    kwargs: {}
    wrappers: null
    max_episode_steps: null
    num_envs: null
    backend: null
    workers: null
    copies: null

stop:
  at_return: null
  after_seconds: null

log:
  every_steps: null
  info: []
  to: []

checkpoint:
  every_seconds: 60
  every_steps: null
  keep: 2

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${algo.name}_${drl.short_name:${env.id}}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep
