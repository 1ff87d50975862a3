"""Trainers. They propose weights and read results: the services play every episode."""
