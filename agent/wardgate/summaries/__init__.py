"""Statistics from released counts and moments, written once for every method that compares sites."""
