"""Lowering torch's operations, with a table of rules for each kind.

A rule here takes a block, the operation's result, and then its arguments in order. Those of
`pointwise.py` are simpler. Any rule may decline a case, by raising `Unsupported`.
"""

from drlcli.jit.rules import copying, indexing, losses, normalization, products, reductions

RULES = {
    name: rule
    for kind in (copying, indexing, losses, normalization, products, reductions)
    for name, rule in kind.RULES.items()
}
"""By the operation's name, or by its name and overload."""
