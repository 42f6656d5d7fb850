"""The table model: the joint distribution of the columns, and its moves."""
