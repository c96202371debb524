"""Layouts of register and shared tiles, and their inference.

`register` and `shared` define the layouts, and `tensors` what they are inferred for. `inference`
fills in the table in `state`: from `pins`, then by `rules`, which start from `seeds`; it ends with
`validation`. `drawing` and `report` put layouts into text.
"""
