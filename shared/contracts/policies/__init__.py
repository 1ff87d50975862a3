"""How policies are named and described."""
