# The run that is stored for each format: tiny, but with replay, a normaliser and an anchor.
algo: dqn
algo.prioritized: true
algo.buffer_size: 100
algo.batch_size: 16
algo.learning_starts: 100
preset: none
env: {id: CartPole-v1, num_envs: 1, backend: gymnasium, import_path: .}
net: {hidden: [16], normalize_obs: true}
total_steps: 600
device: cpu
compile: false
eval: {episodes: 2, every_steps: 300, final_episodes: 5}
log: {every_steps: 100}
