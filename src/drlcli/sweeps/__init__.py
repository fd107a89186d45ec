"""Many runs: worker pool, tuning and statistics."""
