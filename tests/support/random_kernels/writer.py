"""What every generator does: make seeded choices, and collect the statements of a tree."""

import ast
import contextlib
import random


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers, self.lines, self.indent = [], [], 1
        self.made = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        """A choice that is a function is called, and only if it is picked."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def fresh(self, stem):
        self.made.append(f"{stem}{len(self.made)}")
        return self.made[-1]

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    @contextlib.contextmanager
    def having(self, **attributes):
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    @contextlib.contextmanager
    def under(self, header, **attributes):
        """The block of a compound statement. With no header, the statements stay in the present block."""
        if header:
            self.emit(f"{header}:")
        with self.having(indent=self.indent + bool(header), **attributes):
            yield

    def tree(self):
        return ast.parse("\n".join([*self.helpers, "def generated():", *self.lines]))
