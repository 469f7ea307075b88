"""The terms of a formula: the names that they use, and whether they hold code."""

import ast
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names

#: A design's terms, each as the ``(expression, how it is evaluated)`` of its factors.
Terms = list[list[tuple[str, str]]]

_ELEMENTWISE = (
    "abs arcsinh arctan cbrt ceil clip cos exp expm1 floor log log10 log1p log2 maximum minimum "
    "power sign sin sqrt square tan tanh where pi e"
)
_CONTRASTS = "custom diff helmert poly sum treatment SAS"
#: What a formula from a file may name, beside its columns.
_KNOWN_NAMES = {
    *"abs bs C cc center cr cs exp exp10 exp2 I log log10 log2 poly Q scale standardize".split(),  # noqa: SIM905
    *("Diff", "Helmert", "Poly", "Sum", "Treatment"),
    *(f"np.{name}" for name in _ELEMENTWISE.split()),
    *(f"contr.{name}" for name in _CONTRASTS.split()),
}
_ARITHMETIC = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.List, ast.Tuple, ast.Dict, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)

_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")


def split_group_terms(formula: str) -> tuple[str, list[str]]:
    """The formula without its terms such as ``(1 | clinic)``, and what follows each one's bar."""
    bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), formula)
    depth, start, bar, done, rest, groupings = 0, 0, 0, 0, "", []
    for position, character in enumerate(bare):
        depth += (character in "([{") - (character in ")]}")
        if depth == 1 and character in "([{":
            start, bar = position, 0
        elif depth == 1 and character == "|":
            bar = bar or position
        elif depth == 0 and character == ")" and bar:
            before, after = bare[:start].rstrip(), bare[position + 1 :].lstrip()
            if re.search(r"[\w\])]$", before):  # A function's argument, as in I(a | b).
                continue
            term = formula[start : position + 1]
            if "~" not in before or before[-1] not in "~+" or after[:1] not in "+-":
                raise ValueError(f"{term} must be a term of its own, as in 'y ~ x + (1 | clinic)'.")
            if bare[start + 1 : bar].strip() != "1":
                raise ValueError(
                    f"{term} asks for random slopes, and only random intercepts such as (1 | clinic) "
                    "are fitted. Use an interaction, or write the model in PyMC or Bambi."
                )
            rest += formula[done : len(before) - 1] + ("~ 1" if before[-1] == "~" else "")
            groupings.append(formula[bar + 1 : position].lstrip("|").strip())
            done = position + 1
    return rest + formula[done:], groupings


def _syntax(expression: str) -> tuple[ast.expr, dict[str, str]]:
    """A Python factor as formulaic will run it, and the columns behind its quoted names."""
    aliases: dict[str, str] = {}
    return ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval").body, aliases


def _names_in(factor: tuple[str, str]) -> list[str]:
    """The names whose values a factor reads."""
    expression, method = factor
    if method != "python":
        return [expression] if method == "lookup" else []
    tree, aliases = _syntax(expression)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = [
        aliases.get(node.id, node.id)
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and not any(node is call.func for call in calls)
    ]
    quoted = [call.args[0] for call in calls if ast.unparse(call.func) == "Q" and call.args]
    return names + [str(node.value) for node in quoted if isinstance(node, ast.Constant)]


def variables_in(terms: Terms, columns: Iterable[str]) -> list[str]:
    """The columns that these terms use, in order of appearance."""
    used = dict.fromkeys(name for term in terms for factor in term for name in _names_in(factor))
    return [name for name in used if name in set(columns)]


def unknown_code(terms: Terms, columns: Iterable[str]) -> str | None:
    """The first part of the terms that is more than columns, arithmetic and known transforms."""

    def first_unknown(node: ast.AST, allowed: set[str]) -> ast.AST | None:
        if isinstance(node, ast.Name | ast.Attribute):
            return None if ast.unparse(node) in allowed else node
        if isinstance(node, ast.Constant):
            # formulaic pastes a transform's text into code, where a quote would end a string.
            return node if set(repr(node.value)[1:-1]) & set("'\"\\`") else None
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in _KNOWN_NAMES:
            return node.func
        if not isinstance(node, _ARITHMETIC):
            return node
        return next(
            filter(None, (first_unknown(n, allowed) for n in ast.iter_child_nodes(node))), None
        )

    for expression in (expr for term in terms for expr, method in term if method == "python"):
        tree, aliases = _syntax(expression)
        own = {name for name in columns if name.isidentifier()}
        own |= {alias for alias, name in aliases.items() if name in set(columns)}
        if node := first_unknown(tree, _KNOWN_NAMES | own):
            return ast.unparse(node)
    return None


def functions_for(terms: Terms, scope: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's functions, modules and constants that the terms name. Data must be columns."""
    trees = [_syntax(expr)[0] for term in terms for expr, method in term if method == "python"]
    names = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return {
        name: scope[name]
        for name in (names & scope.keys()) - TRANSFORMS.keys()
        if not isinstance(scope[name], pd.Series | pd.DataFrame)
    }


def declared_factors(terms: Terms) -> set[str]:
    """The columns that stand alone inside ``C(...)``."""
    declared = set()
    for factor in (factor for term in terms for factor in term if factor[1] == "python"):
        tree, aliases = _syntax(factor[0])
        if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args:
            name = ast.unparse(tree.args[0])
            declared.add(aliases.get(name, name))
    return declared
