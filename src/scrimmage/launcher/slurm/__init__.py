"""Spreading a stack over the nodes of a Slurm allocation."""
