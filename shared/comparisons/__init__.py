"""Comparing algorithms over training seeds and environments: statistics, tables and plots."""
