"""The study designer. It edits the study file's own tables, with forms that are generated from their schemas."""
