"""Solving and relaxing models with linear and all-different constraints."""
