"""The scikit-learn face of the mixture. It trains through the command line's own path."""
