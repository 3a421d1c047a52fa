"""The patients of a study at one site: selected and split once, then frozen."""
