"""Turns checkpoints into networks, and batches of observations into actions."""
