- id: lanewise-check
  name: lanewise check
  description: Reports every mistake in the kernels of the files that a commit changes.
  language: python
  entry: lanewise check --changed
  # So that a file's name may start with a dash.
  args: [--]
  # pre-commit has no type for .mts and .cts.
  files: (?i)\.(py|[cm]?ts)$
  # One process parses a shared helper once, and reports its mistakes once.
  require_serial: true
  # Or pre-commit would hide the notes on what was not checked.
  verbose: true
