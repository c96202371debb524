"""What a walk knows: its values, variables and scopes, and what it has read from outside."""
