"""Errors, checks, files, digests and messages, which every floor above may use."""
