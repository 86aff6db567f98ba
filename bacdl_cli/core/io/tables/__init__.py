"""Text tables and workbooks: their columns, their orientation and the join by ID."""
