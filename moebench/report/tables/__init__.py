"""What the tables say, and their forms: CSV, LaTeX and the terminal."""
