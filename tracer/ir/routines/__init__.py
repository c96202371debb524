"""The native routines that an Extern may call: `table` says what a row holds, and each other
module has the rows of one family. A family is imported when one of its rows is first asked for.
"""
