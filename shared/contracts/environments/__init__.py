"""How environments, their spaces, wrappers and metrics are described."""
