"""Columns and models as plain data, with the one evaluator that the gate and every method share."""
