"""Read source files with ast-grep: their tests, their assertions, and the lines to mutate."""
