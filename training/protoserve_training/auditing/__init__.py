"""A model against its training data: what is wrong in the table, and what the model leans on."""
