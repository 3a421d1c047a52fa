"""What may leave a site: noise, the minimum cell, and the checks on fitted models."""
