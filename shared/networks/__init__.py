"""A network's description, its features, the CPU engines and the sampler."""
