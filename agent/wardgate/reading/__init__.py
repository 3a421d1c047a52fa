"""From the file that a hospital exports to the study's variables."""
