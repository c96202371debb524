"""Random functions full of control flow, over values that log all that is done to them."""

import random
import zlib

NAMES = "abcdef"


class FaultError(Exception):
    pass


class World:
    """The globals of a random function. What happens depends on all that has happened."""

    def __init__(self, seed):
        self.log, self.state = [], seed

    def note(self, *event):
        self.log.append(text := repr(event))
        self.state = zlib.crc32(text.encode(), self.state)
        return self.state >> 8

    def names(self):
        world = self

        def operation(name):
            def method(*args):
                number = world.note(name, *args)
                if number % 97 == 0:
                    raise FaultError(number)
                return Value(number % 1000)

            return method

        class Value:
            def __init__(self, number):
                object.__setattr__(self, "number", number)

            def __repr__(self):
                return f"v{self.number}"

            def __bool__(self):
                return world.note("bool", self) % 2 == 0

            def __eq__(self, other):
                return world.note("equals", self) % 2 == 0

            def __iter__(self):
                return iter([Value(k) for k in range(world.note("iter", self) % 4)])

            def __enter__(self):
                return Value(world.note("enter", self) % 1000)

            def __exit__(self, kind, error, traceback):
                return world.note("exit", self, kind and kind.__name__) % 2 == 0

            field = property(operation("field"), operation("set field"))
            method, sum = operation("method"), operation("sum")

        for name in ("add", "mul", "mod", "iadd", "neg", "lt", "getitem", "setitem"):
            setattr(Value, f"__{name}__", operation(name))
        effect = operation("effect")

        def rebind(*args):
            names["G"] = effect(*args)
            return names["G"]

        def pair(*args):
            return effect(*args), Value(0)

        names = {
            "Value": Value,
            "FaultError": FaultError,
            "G": Value(7),
            "__name__": "random_program",
        }
        names |= {
            "effect": lambda *args, **named: effect(*args, named),
            "rebind": rebind,
            "pair": pair,
        }
        return names


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_helper = False
        self.has_closures = self.random.random() < 0.3

    def name(self):
        return self.random.choice(NAMES[:4] if self.random.random() < 0.96 else NAMES)

    def expression(self, depth=2):
        if depth == 0 or self.random.random() < 0.2:
            return self.random.choice((self.name(),) * 8 + ("G", "free"))
        x, y, z = (self.expression(depth - 1) for _ in range(3))
        forms = [f"({x} + {y})", f"({x} * {y})"] * 4 + [
            f"(-{x})",
            f"({x} < {y})",
            f"({x} < {y} < {z})",
            f"({x} and {y})",
            f"({x} or {y})",
            f"({x} if {y} else {z})",
            f"{x}[{y}]",
            f"{x}[{y}:{z}, 1]",
            f"{x}.field",
            f"{x}.method({y})",
            f"{x}.sum({y})",
            f"effect({x}, {y})",
            f"effect({x}, key={y})",
            f"effect(*{x}, {y})",
            f"effect([{x}, ({y},)], {{1: {z}}})",
            f"effect(f'{{{x}}} {{{y}!r:>9}}')" if "'" not in x + y and "{" not in x + y else x,
            f"rebind({x})",
            f"effect([{x} * b for b in {y} if {z}])" if ":=" not in x + y + z else x,
            f"effect(list({x} for c in {y}))" if ":=" not in x + y else x,
        ]
        if self.has_helper:
            forms += [f"helper({x}, {y})"] * 2
        if self.has_closures:
            forms += ["later()", f"({self.name()} := {x})"]
        return self.random.choice(forms)

    def simple(self, in_loop):
        x, y, z = (self.expression() for _ in range(3))
        p, q = self.name(), self.name()
        forms = [f"{p} = {x}"] * 10 + [f"{p} += {x}"] * 2
        forms += [
            f"{p} = {q} = {x}",
            f"{p}, {q} = {x}, {y}",
            f"{p}, {q} = pair({x})",
            f"{p}, {z}.field = {x}, {y}",
            f"{x}.field = {y}",
            f"{x}.field += {y}",
            f"{x}[{y}] = {z}",
            f"{x}[{y}] += {z}",
            f"{p}: int = {x}",
            f"G = {x}",
            f"G += {x}",
            f"effect({x})",
            f"assert {x}, {y}" if self.random.random() < 0.3 else "pass",
            f"del {p}" if self.random.random() < 0.4 else "pass",
        ]
        if self.has_closures:
            forms += [f"free = {x}", f"later = lambda: {p} + {q}"]
        return self.random.choice(forms)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            is_compound = depth and self.random.random() < 0.4
            lines += self.compound(depth - 1, in_loop) if is_compound else [self.simple(in_loop)]
        if self.random.random() < 0.25 and depth < 3:
            jumps = [f"return {self.expression()}", f"raise FaultError({self.expression()})"]
            lines.append(self.random.choice(jumps + ["break", "continue"] * 3 * in_loop))
        return ["    " + line for line in lines]

    def compound(self, depth, in_loop):
        def clause(head, chance=1.0, loop=in_loop):
            return [head, *self.block(depth, loop)] if self.random.random() < chance else []

        x, p = self.expression(), self.name()
        match self.random.randrange(14):
            case 11 | 12 | 13:
                head = self.random.choice(
                    (f"while {x}", "for k in range(3)", "for k in range(6, 1, -2)")
                )
                rare = [
                    f"if {self.expression()} % free == 0:",
                    "    effect(k)",
                    *self.block(depth, True),
                ]
                lines = clause(head + ":", loop=True) + ["    " + line for line in rare]
                return lines + self.block(0, True) + clause("else:", 0.3)
            case 0 | 1 | 2:
                return clause(f"if {x}:") + clause("else:", 0.5)
            case 3 | 4 | 5:
                return clause(f"for {p} in {x}:", loop=True) + clause("else:", 0.2)
            case 6:
                return clause(f"while {x}:", loop=True) + clause("else:", 0.2)
            case 7:
                return clause(f"with {x}{self.random.choice(('', f' as {p}'))}:")
            case 8:
                handler = clause("except (FaultError, NameError):") + clause("else:", 0.3)
                return clause("try:") + handler + clause("finally:", 0.3)
            case 9:
                return clause("try:") + clause("finally:")
        if self.has_closures:
            return [
                "def later():",
                f"    nonlocal {p}",
                f"    {p} = effect({p})",
                f"    return {p}",
            ]
        cases = clause(f"case Value(number=0) as {p}:") + clause("case _:", 0.7)
        return [f"match {x}:", *("    " + line for line in cases)]

    def function(self, name):
        start = ["global G", "c, d = b, a", "if a is None: e = f = a", "later, k = effect, 0"]
        if self.has_closures:
            start.append("nonlocal free")
        body = [*self.block(3, False), f"    return {self.expression()}"]
        return [f"def {name}(a, b):", *("    " + line for line in start), *body]

    def program(self):
        """Source whose `make()` gives the function."""
        helper = self.function("helper")
        self.has_helper = True
        lines = ["free = Value(5)", *helper, *self.function("main"), "return main"]
        return "def make():\n" + "".join(f"    {line}\n" for line in lines)
