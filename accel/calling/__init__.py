"""How a call gets through the wrapper, so that Python cannot tell that it is there."""
