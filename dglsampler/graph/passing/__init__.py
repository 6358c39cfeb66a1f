"""Message passing on graphs: from fields and functions to programs, and back to fields."""
