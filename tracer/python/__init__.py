"""The syntax walker: scopes, loops, branches, calls and guards."""
