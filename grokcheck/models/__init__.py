"""Any model or checkpoint, bound to a task as one `Model`."""
