"""The play loop, which runs, sessions, replays and checks share."""
