"""What is predicted: how answers are scored, and which bounds apply. Needs no torch."""
