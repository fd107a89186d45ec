"""What every layer uses: errors, setting types, kernels, state and files."""
