"""Live play from Python: sessions, and their adapters for Gymnasium and Stable-Baselines3."""
