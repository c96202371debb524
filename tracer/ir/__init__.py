"""The IR that the tracer produces and lowering consumes. Internal.

- What a program is: `program` has the statements, `expr` the expressions, `ops` the op table, and
  `schedule` the user's choices.
- Reasoning about indices: `index` (arithmetic), `facts` (proofs) and `intervals` (bounds).
- Changing a program: `rewrite` for expressions, and `walk` for statements.
- For the back ends: `expansions` writes composite ops in terms of simpler ones.
- Whole programs: `printer`, `verifier`, `interpreter` and `digest`.
"""
