"""Rewrites a function so that it reports every value that it computes.

Nothing is replaced: each expression is only passed through ``see``, which returns it. Each
statement is also kept as written, and that version runs once the recorder has switched off::

    if _sl_.on and _sl_.begin(0):
        y = _sl_.see(1, _sl_.see(2, x) + 1)
        _sl_.end(locals())
    else:
        y = x + 1
"""

import ast
import copy
import functools
from types import CodeType
from typing import Any

from sparse_lab.trace.source import RECORDER, Source, compile_like

# These have a scope of their own, or run later.
SEALED = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.JoinedStr)
_HEADERS: dict[type, str] = {ast.Return: "value", ast.For: "iter", ast.Match: "subject"}
_HEADERS |= dict.fromkeys([ast.If, ast.While, ast.Assert], "test")


@functools.lru_cache(maxsize=512)
def rewrite(source: Source) -> tuple[CodeType, list[ast.AST]]:
    """Return the reporting code, and the nodes of `source` by the numbers that it reports."""
    rewriter = _Rewriter()
    tree = copy.copy(source.tree)
    tree.body = rewriter.block(list(source.body)) or [ast.Pass()]
    return compile_like(ast.fix_missing_locations(tree), source.code), rewriter.nodes


def _recorder(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(RECORDER, ast.Load()), name, ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(_recorder(name), list(arguments), [])


class _Rewriter:
    """Builds new nodes and never changes an old one, so the two versions can share them."""

    def __init__(self) -> None:
        self.nodes: list[ast.AST] = []

    def number(self, node: ast.AST) -> ast.expr:
        self.nodes.append(node)
        return ast.Constant(len(self.nodes) - 1)

    def begin(self, node: ast.stmt) -> ast.expr:
        return ast.BoolOp(ast.And(), [_recorder("on"), _call("begin", self.number(node))])

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [ast.copy_location(new, old) for old in statements for new in self.statement(old)]

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [node]
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Delete):
            body = [self.parts(node), ast.Expr(_call("end", _call("locals")))]
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                variable = ast.Name(node.target.id, ast.Load())
                before, after = (
                    ast.Assign([node.target], _call("see", self.number(seen), variable))
                    for seen in (node.target, node)
                )
                body[:1] = [before, body[0], after]
            return [ast.If(self.begin(node), body, [node])]
        new = self.nested(node)
        field = _HEADERS.get(type(node), "")
        if written := getattr(node, field, None):
            reporting = _call("ended", self.expression(written))
            either = ast.IfExp(self.begin(node), reporting, written)
            setattr(new, field, ast.copy_location(either, written))
        if not isinstance(node, ast.For | ast.While):
            return [new]
        started = ast.Expr(_call("round", _call("locals")))
        new.body = [ast.If(_call("again"), [started], []), *new.body]
        leave = ast.Expr(_call("leave", _call("locals")))
        return [ast.Expr(_call("enter", self.number(node))), ast.Try([new], [], [], [leave])]

    def nested(self, node: ast.AST) -> Any:
        """Copy a compound statement, with the blocks in it rewritten."""
        new = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if field in ("body", "orelse", "finalbody"):
                setattr(new, field, self.block(value))
            elif field in ("handlers", "cases"):
                setattr(new, field, [self.nested(clause) for clause in value])
        return new

    def parts(self, node: ast.AST) -> Any:
        """Copy a node, with the expressions in it rewritten."""
        new = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(node, ast.Call) and field == "func":
                function = value if isinstance(value, SEALED) else self.parts(value)
                setattr(new, field, _call("callee", self.number(node), function))
            elif isinstance(value, list):
                setattr(new, field, [self.expression(item) for item in value])
            elif field == "slice" and isinstance(value, ast.Tuple):
                setattr(new, field, self.parts(value))
            elif field != "annotation":
                setattr(new, field, self.expression(value))
        return new

    def expression(self, node: Any) -> Any:
        if not isinstance(node, ast.expr | ast.keyword) or isinstance(node, ast.Constant):
            return node
        new = node if isinstance(node, SEALED) else self.parts(node)
        stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if stored or isinstance(node, ast.keyword | ast.Starred | ast.Slice):
            return new
        return ast.copy_location(_call("see", self.number(node), new), node)
