# The algorithm's own choice, or its preset's.
