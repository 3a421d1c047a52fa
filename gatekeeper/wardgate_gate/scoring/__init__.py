"""The figures that evaluate a model, and the rules on which of them may leave."""
