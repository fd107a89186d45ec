# In a file of its own, because Hydra lets no other file undo an override that train.yaml makes.
defaults:
  - override hydra/launcher: pool
