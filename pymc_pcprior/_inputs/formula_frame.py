"""A formula with its data frame: which columns it uses, and its outcomes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from pymc_pcprior._inputs.columns import as_frame
from pymc_pcprior._inputs.factors import incomplete_rows
from pymc_pcprior._inputs.terms import Terms, functions_for, split_group_terms, variables_in


def _plain_terms(formula: Any) -> Terms:
    return [[(factor.expr, factor.eval_method.value) for factor in t.factors] for t in formula]


def _parse(formula: str, columns: list[str], reserved: set[str]) -> tuple[Terms, Terms]:
    """The terms on the left and on the right of a formula, in which a dot is every other column."""
    available = [name for name in columns if name not in reserved]
    try:
        parsed: Any = Formula(formula, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {formula!r} cannot be read: {error}") from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, SimpleFormula) for side in sides):
        raise ValueError(f"A formula must be like 'y ~ x + group', got {formula!r}.")
    left, right = map(_plain_terms, sides)
    for expression, method in (factor for term in left + right for factor in term):
        if method == "lookup" and expression not in columns:
            raise ValueError(
                f"The formula names {expression!r}, but the data's columns are {columns[:20]}"
                f"{', ...' * (len(columns) > 20)}."
            )
    return left, right


def _groupings(text: str, columns: list[str]) -> list[list[str]]:
    """The columns of each grouping in ``a``, ``a:b`` or ``a/b``."""
    if text in columns:
        return [[text]]
    terms = _parse(f"1 ~ 0 + {text}", columns, set())[1] if text else []
    if not terms or any(method != "lookup" for term in terms for _, method in term):
        raise ValueError(
            f"Groups must be columns, as in (1 | a), (1 | a:b) or (1 | a/b), got {text!r}."
        )
    return [[name for name, _ in term] for term in terms]


class FormulaFrame:
    """``named`` says which columns hold further arguments, and ``scope`` has the caller's names.

    ``groups`` are groupings beside the formula's own, or None for a model that has none.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        named: Mapping[str, str],
        scope: Mapping[str, Any],
        groups: Sequence[str] | None = None,
    ) -> None:
        if data is None or isinstance(data, str):
            raise TypeError("A formula needs the data frame as the next argument.")
        table = as_frame(data, "data").rename(columns=str)
        for name, label in named.items():
            if label not in table:
                raise ValueError(f"{name} names the column {label!r}, which the data lack.")
        formula, own = split_group_terms(formula)
        if own and groups is None:
            raise ValueError(
                f"This model has no random intercepts, so it cannot fit (1 | {own[0]}). probit.fit "
                "has them. To give each group a coefficient of its own, use C(...)."
            )
        columns = list(table.columns)
        found = [names for text in [*own, *(groups or [])] for names in _groupings(text, columns)]
        #: The columns of each grouping.
        self.groupings = list({frozenset(names): names for names in found}.values())
        labels = list(dict.fromkeys(name for names in found for name in names))
        self._left, self.terms = _parse(formula, columns, {*named.values(), *labels})
        if any(len(term) > 1 for term in self._left):
            raise ValueError("An outcome cannot be an interaction. Put arithmetic inside I(...).")
        right, left = (variables_in(side, table.columns) for side in (self.terms, self._left))
        if repeated := set(table.columns[table.columns.duplicated()]) & {*left, *right, *labels}:
            raise ValueError(f"The data have several columns named {repeated.pop()!r}.")
        self.predictors, self.outcome_columns = table[right], table[left]
        self.group_columns = table[labels]
        self.extras = {name: table[label] for name, label in named.items()}
        self.functions = functions_for(self._left + self.terms, scope)

    def outcomes(self, columns: pd.DataFrame) -> pd.DataFrame:
        """The left of the formula for some of the rows, with a column for each term."""
        return pd.DataFrame(
            {term[0][0]: self._outcome(term, columns) for term in self._left}, columns.index
        )

    def _outcome(self, term: list[tuple[str, str]], columns: pd.DataFrame) -> Any:
        [(expression, method)] = term
        if method == "lookup":
            return columns[expression].array
        scope = LayeredMapping(
            LayeredMapping(dict(columns.items()), name="data"), self.functions, TRANSFORMS
        )
        try:
            with np.errstate(all="ignore"):
                values = stateful_eval(expression, scope, None, {}, None, variables=set())
        except (NameError, TypeError, KeyError) as error:
            raise ValueError(f"The outcome {expression} cannot be evaluated: {error}") from None
        outcome = pd.Series(getattr(values, "__wrapped__", values), columns.index)
        # An expression such as I(y == "yes") would turn a missing value into a class.
        gaps = incomplete_rows(columns[variables_in([term], columns.columns)])
        return outcome.astype(object).mask(gaps).array if gaps.any() else outcome.array
