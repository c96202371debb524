"""Calling a function before and after changes to what it reads."""

from tests.support.hazards.data import positives

X = positives(0, 7)


def outcome(f, /, *args, **kwargs):
    """The result of the call, or the type name of whatever it raised."""
    try:
        return f(*args, **kwargs)
    except Exception as error:
        return type(error).__name__


def around(f, *changes, args=(X,)):
    """Two outcomes at first, and two more after each change."""
    seen = [outcome(f, *args), outcome(f, *args)]
    for change in changes:
        change()
        seen += [outcome(f, *args), outcome(f, *args)]
    return seen


def setting(target, name, value):
    return lambda: setattr(target, name, value)


def deleting(target, name):
    return lambda: delattr(target, name)


def storing(target, key, value):
    return lambda: target.__setitem__(key, value)
