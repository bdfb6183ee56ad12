"""The tests that compare cells with each other and with the paper."""
