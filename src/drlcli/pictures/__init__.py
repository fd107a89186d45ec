"""`drl show`: what a run has learned, as one picture."""
