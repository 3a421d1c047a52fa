"""The patients of a study at one site: selected, split and rid of thin cells once, then frozen."""
