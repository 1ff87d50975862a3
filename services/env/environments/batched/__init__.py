"""Batched versions of Gymnasium's own environments: the same episodes, many in each call."""
