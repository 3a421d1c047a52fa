"""The path of a reply out of a site: terms, checks, memory, review, release."""
