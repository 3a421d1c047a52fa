"""A whole network on one machine, through the same gate, bundles and rounds as a live study."""
