"""How a kernel's calls are served, from `dispatch` on. It is imported at the first of them."""
