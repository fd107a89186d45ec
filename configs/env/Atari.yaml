# @package _global_
# Every ALE/ game: 84x84 grey frames, four steps to an action, four frames to a stack.
env:
  id: ALE/Pong-v5
  frame_stack: 4
  max_episode_steps: 27_000
algo:
  rewards: clipped
