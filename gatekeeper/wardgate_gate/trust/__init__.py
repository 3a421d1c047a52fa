"""Who is who, and what was said: identities, bundles, the encrypted store and the ledger. See docs/formats.md."""
