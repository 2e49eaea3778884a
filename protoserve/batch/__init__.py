"""Many inputs to many outputs: the plan, receipts, and the engines."""
