"""Finds the syntax tree of a function, and makes sure that it is the code that would run."""

import __future__

import ast
import dis
import functools
import inspect
import linecache
import warnings
from dataclasses import dataclass
from types import CodeType, FunctionType

RECORDER = "_sl_"  # the variable through which rewritten code reports
Definition = ast.FunctionDef | ast.Lambda
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True, eq=False)
class Source:
    """A function's tree, with a lambda turned into a `def`, and the lines of its file."""

    tree: ast.FunctionDef
    body: tuple[ast.stmt, ...]  # without the docstring
    lines: tuple[str, ...]
    code: CodeType

    def listing(self) -> dict[int, str]:
        """Return the lines of the body, by line number."""
        if not self.body:
            return {}
        first, last = self.body[0].lineno, self.body[-1].end_lineno or 0
        while first > 1 and self.lines[first - 2].lstrip().startswith("#"):
            first -= 1
        numbered = {n: self.lines[n - 1].rstrip() for n in range(first, last + 1)}
        return {n: line for n, line in numbered.items() if line}


def source_of(fn: FunctionType) -> Source | None:
    """Return the source of `fn`, or None if it is missing, has changed, or is a generator's."""
    code = fn.__code__
    if code.co_flags & _SUSPENDS:
        return None
    lines = linecache.getlines(code.co_filename, fn.__globals__)
    return _find(code, code.co_filename, tuple(lines)) if lines else None


@functools.lru_cache(maxsize=512)
def _find(code: CodeType, filename: str, lines: tuple[str, ...]) -> Source | None:
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    candidates = _definitions(lines).get(code.co_firstlineno, [])
    # Of two lambdas on a line, try first the one that the code's instructions point into.
    for node in sorted(candidates, key=lambda node: not _starts(node) & starts):
        tree = _as_def(node)
        try:
            matches = _fingerprint(compile_like(tree, code)) == _fingerprint(code)
        except SyntaxError:
            matches = False
        if matches:
            has_docstring = ast.get_docstring(tree) is not None
            return Source(tree, tuple(tree.body[has_docstring:]), lines, code)
    return None


def _starts(node: Definition) -> set[tuple[int, int]]:
    body = node.body if isinstance(node, ast.Lambda) else node
    return {(n.lineno, n.col_offset) for n in ast.walk(body) if isinstance(n, ast.expr)}


@functools.lru_cache(maxsize=64)
def _definitions(lines: tuple[str, ...]) -> dict[int, list[Definition]]:
    """Index the functions of a file by the line that Python says they start on."""
    found: dict[int, list[Definition]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # they were given when the file first ran
            module = ast.parse("".join(lines))
    except SyntaxError:
        return found
    for node in ast.walk(module):
        if isinstance(node, Definition):
            decorators = getattr(node, "decorator_list", [])
            found.setdefault(min(n.lineno for n in [node, *decorators]), []).append(node)
    return found


def _as_def(node: Definition) -> ast.FunctionDef:
    tree = ast.parse("def _(): pass").body[0]
    assert isinstance(tree, ast.FunctionDef)
    if isinstance(node, ast.Lambda):
        tree.body = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        tree.body = node.body
    tree.args = node.args
    return ast.copy_location(tree, node)


def compile_like(tree: ast.FunctionDef, original: CodeType) -> CodeType:
    """Compile a function so that it has the free variables of `original`, and the recorder."""
    free = ", ".join([*original.co_freevars, RECORDER])
    module = ast.parse(f"def factory({free}): pass")
    renamed = ast.FunctionDef(**{**dict(ast.iter_fields(tree)), "name": "_sl_traced"})
    module.body[0].body = [ast.copy_location(renamed, tree)]  # type: ignore[attr-defined]
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    for name in ("factory", "_sl_traced"):
        code = next(c for c in code.co_consts if getattr(c, "co_name", None) == name)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _fingerprint(code: CodeType) -> list[object]:
    """Return what the code does, leaving out what depends on the module around it."""
    marks: list[object] = [code.co_varnames]
    for instruction in dis.get_instructions(code):
        value, name = instruction.argval, instruction.opname
        if isinstance(value, CodeType):
            marks.append(_fingerprint(value))
        elif "JUMP" in name or name == "FOR_ITER":
            marks.append(name)
        elif name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            shown = sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
            marks.append((name.replace("LOAD_METHOD", "LOAD_ATTR"), shown))
    return marks
