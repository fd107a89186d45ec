"""Running a function of torch tensors as native code. `compiled.py` is the way in."""
