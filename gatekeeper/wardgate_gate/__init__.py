"""The gatekeeper: it decides what may leave a site, and it alone seals what does."""
