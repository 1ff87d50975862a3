"""Steps batches of environments, and plays the bots that need the simulator."""
