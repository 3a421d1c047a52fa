"""The closed list of drafts. Each kind has a file: what a method hands over, what leaves, and the rules between."""
