"""Finding the functions of a script that are worth compiling, while it runs.

`loading` compiles the user's modules with a test at the start of each function. That test is a
`watching.Watch`, which adds up the `forecast` of each call's work. Nothing here imports NumPy or
the compiler before some function is hot.
"""
