"""A trained model and rows in; losses, certificates and learning curves out."""
