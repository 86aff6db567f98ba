"""Estimate missing views and cells from the reference of a model."""
