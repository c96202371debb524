"""The other compilers. Each `with_*` module imports its library and holds the ports to it.

A port has its workload's name. It keeps the algorithm and the types, and is otherwise written as
that library's users would write it for speed. A workload with no port is offered as it stands.
"""
