"""The archive as the store sees it. Its files are read and written by a grader."""
