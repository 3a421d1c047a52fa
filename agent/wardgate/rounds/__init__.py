"""The steps of a live study, at the coordinator and at a site."""
