"""Results as plain text, tables and figures, and the words for them. Nothing here draws."""
