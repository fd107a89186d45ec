_target_: hydra_plugins.drl_pool.PoolLauncher
workers: null  # null is one for each core
