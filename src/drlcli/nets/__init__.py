"""Networks, action distributions, optimiser steps and their compilation."""
