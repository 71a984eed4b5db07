"""Random programs full of branches, loops and exits."""

import random


class Writer:
    """Writes one random program in both languages. Its values stay small, so plain Python is the reference."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def term(self, names):
        return self.random.choice([*names, *names, "t[i]", str(self.random.randrange(6))])

    def condition(self, names):
        tests = [f"{self.term(names)} {self.random.choice(['<', '>=', '==', '!='])} {self.term(names)}" for _ in "ab"]
        joint = self.random.choice([None, None, ("and", "&&"), ("or", "||")])
        return tuple(f" {word} ".join(tests) for word in joint) if joint else (tests[0], tests[0])

    def block(self, names, depth, in_loop, returns):
        pairs = [self.statement(names, depth, in_loop, returns) for _ in range(self.random.randint(1, 3))]
        return [f"    {line}" for py, _ in pairs for line in py], [line for _, ts in pairs for line in ts]

    def statement(self, names, depth, in_loop, returns):
        kinds = ["assign", "assign", "store"] + ["if", "if", "exit", "exit", "for", "while"] * bool(depth)
        kind, variable = self.random.choice(kinds), self.random.choice("abc")
        if kind == "assign":
            call = f"helper(t, out, i, {self.term(names)})" if not returns and self.random.random() < 0.2 else "1"
            line = f"{variable} = ({self.term(names)} * 3 + {self.term(names)} + {call}) & 7"
            return [line], [line + ";"]
        if kind == "store":
            line = f"out[i] = (out[i] * 5 + {self.term(names)}) & 65535"
            return [line], [line + ";"]
        if kind == "exit":
            leave = self.random.choice([f"return {variable * returns}", *["break", "continue"] * 2 * in_loop])
            (py, ts), change = self.condition(names), f"{variable} = {self.term(names)}"
            return [f"if {py}:", f"    {change}", f"    {leave}"], [f"if ({ts}) {{ {change}; {leave}; }}"]
        if kind == "if":
            py, ts = [], []
            for arm in range(self.random.randint(1, 3)):
                test, body = self.condition(names), self.block(names, depth - 1, in_loop, returns)
                py += [f"{'elif' if arm else 'if'} {test[0]}:", *body[0]]
                ts += [f"{'else if' if arm else 'if'} ({test[1]}) {{", *body[1], "}"]
            body = self.block(names, depth - 1, in_loop, returns)
            return [*py, "else:", *body[0]], [*ts, "else {", *body[1], "}"]
        self.loops += 1
        j = f"j{self.loops}"
        py, ts = self.block([*names, j], depth - 1, True, returns)
        if kind == "while":
            test, step = self.condition(names), f"{j} += 1"
            return (
                [f"{j} = 0", f"while {j} < 3 and ({test[0]}):", f"    {step}", *py],
                [f"let {j} = 0;", f"while ({j} < 3 && ({test[1]})) {{", f"{step};", *ts, "}"],
            )
        span, clauses = self.random.choice(
            [("t[i]", "0; J < t[i]; J++"), ("1, 6, 2", "1; 6 > J; J += 2"), ("t[i], -1, -2", "t[i]; J >= 0; J -= 2")]
        )
        return [f"for {j} in range({span}):", *py], [f"for (let {j} = {clauses.replace('J', j)}) {{", *ts, "}"]

    def function(self, start, end, depth, returns):
        py, ts = self.block(list("abc"), depth, False, returns)
        more = self.block(list("abc"), depth, False, returns)
        return (
            "\n".join([f"    a, b, c = {start}, t[i], i & 7", *py, *more[0], f"    {end}"]),
            "\n".join([f"let a = {start}, b = t[i], c = i & 7;", *ts, *more[1], f"{end};"]),
        )
