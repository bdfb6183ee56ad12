"""What trains a mixture. Each engine is named as users type it, and tested against `model`."""
