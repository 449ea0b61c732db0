"""The Boolean expressions of a Liberty file."""

import operator
import re
from collections.abc import Mapping
from typing import Any

# A pin name, "0" or "1"; or a Verilog operator followed by its operands.
type Expression = str | tuple[str, Expression] | tuple[str, Expression, Expression]

_OPERATORS = {"~": operator.invert, "&": operator.and_, "|": operator.or_, "^": operator.xor}
# Each Verilog operator with its Liberty spellings, lowest precedence first.
_BINARY_OPERATORS = (("|", "+|"), ("&", "*&"), ("^", "^"))


def parse_expression(text: str) -> Expression:
    """Parse `text`, in which adjacent operands are ANDed and a postfix `'` is an inversion."""
    tokens = [";", *reversed(re.findall(r"[\w\[\]]+|\S", text))]

    def parse_binary(precedence: int) -> Expression:
        if precedence == len(_BINARY_OPERATORS):
            return parse_operand()
        symbol, spellings = _BINARY_OPERATORS[precedence]
        expression = parse_binary(precedence + 1)
        while tokens[-1] in spellings or (symbol == "&" and re.match(r"[\w!(]", tokens[-1])):
            if tokens[-1] in spellings:
                tokens.pop()
            expression = (symbol, expression, parse_binary(precedence + 1))
        return expression

    def parse_operand() -> Expression:
        expression: Expression = tokens.pop()
        if expression == "!":
            return ("~", parse_operand())
        if expression == "(":
            expression = parse_binary(0)
            tokens.pop()
        while tokens[-1] == "'":
            tokens.pop()
            expression = ("~", expression)
        return expression

    return parse_binary(0)


def evaluate_expression(expression: Expression, values: Mapping[str, Any]) -> Any:
    """Evaluate `expression` bitwise. `values` maps each variable, "0" and "1" to a value."""
    if isinstance(expression, str):
        return values[expression]
    symbol, *operands = expression
    arguments = (evaluate_expression(operand, values) for operand in operands)
    return _OPERATORS[symbol](*arguments)  # type: ignore[operator]


def format_verilog(expression: Expression, nets: Mapping[str, str]) -> str:
    """Return `expression` as Verilog, with each variable replaced by its name in `nets`."""
    if isinstance(expression, str):
        return f"1'b{expression}" if expression.isdigit() else nets[expression]
    symbol, *operands = expression
    texts = [format_verilog(operand, nets) for operand in operands]
    return f"(~{texts[0]})" if symbol == "~" else f"({symbol.join(texts)})"


def list_variables(expression: Expression) -> set[str]:
    """Return the names of the variables in `expression`."""
    if isinstance(expression, str):
        return set() if expression.isdigit() else {expression}
    return set().union(*map(list_variables, expression[1:]))
