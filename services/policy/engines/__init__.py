"""The engines that only a policy worker runs."""
