"""A model through training: its snapshots, what is read from each, and the phases that these show."""
