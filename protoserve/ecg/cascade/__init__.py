"""The five networks of bundles in formats 1 to 3. They keep their answers, and gain nothing."""
