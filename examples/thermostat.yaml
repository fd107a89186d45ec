# From the top of the checkout: drl train examples/thermostat.yaml
algo: ppo
env:
  id: examples/thermostat.py:Thermostat
  kwargs: {leak: 0.08}
net:
  module: examples/residual_net.py:ResidualNet
  kwargs: {width: 32, blocks: 1}
  hidden: [32]
log:
  info: [comfortable]
total_steps: 50_000
