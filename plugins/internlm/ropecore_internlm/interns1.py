"""Intern-S1."""

from ropecore import Names, Wrapper

interns1 = Wrapper()

NAMES = Names(interns1, "InternS1ForConditionalGeneration", verified="run")
