"""The plugin contract, and the host that finds methods and runs them in workers."""
