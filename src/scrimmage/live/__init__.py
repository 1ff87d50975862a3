"""Live play from Python: sessions, and the Gymnasium and Stable-Baselines3 faces of one."""
