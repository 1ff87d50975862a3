"""From the names in a request to a plan, or to the reason why it cannot be played."""
