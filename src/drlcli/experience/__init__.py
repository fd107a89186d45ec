"""Sources of batches: rollouts, whole episodes and replay."""
