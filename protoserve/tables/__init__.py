"""The one reader of users' tables: texts and signals, from files, pipes and frames."""
