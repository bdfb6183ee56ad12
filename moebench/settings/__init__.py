"""Every key, with its default and its check. Nothing here loads torch."""
