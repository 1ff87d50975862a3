"""The mathematics of grading and rating. Nothing here knows of Redis, jobs or policies."""
