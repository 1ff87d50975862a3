"""Reading scores that were measured elsewhere, for comparisons that play nothing."""
