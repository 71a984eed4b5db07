"""The conformance kit: does a backend give the language's one answer?

`catalogue` lists the checks, `examiner` carries out a batch of them, and `suite` shares the batches among `workers`.
"""
