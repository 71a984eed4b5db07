"""Seeded mutations of source text, token by token."""

import random
import re

_TOKEN = re.compile(r"\w+|\n[ \t]*|[ \t]+|\W")
_WORDS = """( ) [ ] { } , : ; . = == += ! ? ?. ... * ** / - ~ < > | & @ # // /* \\ ' " ` ${ => -> := 0
    1e9999 09 1j 5n é 中
    if else for in while def return lambda not is None class async await yield del global import from as with try
    type print const let var function new this null void any typeof export default kernel device gpu Tensor int range
    switch case break of ++"""
_INSERTIONS = [*_WORDS.split(), "\n", "\n    ", "\n\t", " ", "\0", "\f", '"""', "f'{"]


def mutants(text, seed, count):
    generator = random.Random(seed)
    original = _TOKEN.findall(text)
    for _ in range(count):
        tokens = original.copy()
        for _ in range(generator.choice([1, 1, 1, 2, 4])):
            here, there = generator.randrange(len(tokens)), generator.randrange(len(tokens))
            new = generator.choice([generator.choice(_INSERTIONS), tokens[there]])
            tokens[here : here + generator.choice([0, 1, 1, 3])] = generator.choice([[], [new], [new], [f" {new} "]])
        yield "".join(tokens)
