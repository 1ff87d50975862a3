"""The documents that users get back."""
