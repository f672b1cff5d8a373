"""Printing syntax trees. This is the only module that knows astor and the nodes it cannot print."""

import ast
import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import astor
    from astor.code_gen import SourceGenerator
    from astor.op_util import Precedence


class Comment(ast.stmt):
    """A line of comment, as a statement."""

    _fields = ("text",)
    text: str


def comment(text: str) -> Comment:
    node = Comment()
    node.text = "".join(c if c.isprintable() else " " for c in text)
    return node


class _Generator(SourceGenerator):
    def visit_Comment(self, node: Comment) -> None:
        self.statement(node, f"# {node.text}")

    def visit_Constant(self, node: ast.Constant) -> None:
        text = ast.unparse(ast.Constant(node.value))
        binds_tighter = getattr(node, "_pp", Precedence.highest) > Precedence.USub
        self.write(f"({text})" if binds_tighter and text.startswith("-") else text)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> None:
        self.write(ast.unparse(node))

    def _visit_newer_statement(self, node: ast.stmt) -> None:
        for line in ast.unparse(ast.fix_missing_locations(node)).splitlines():
            self.statement(node, line)

    visit_Match = visit_TryStar = visit_TypeAlias = _visit_newer_statement
    visit_TemplateStr = visit_JoinedStr


def to_text(tree: ast.AST) -> str:
    # astor's own line wrapping would break the one-to-one map from statements to lines.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        text: str = astor.to_source(tree, source_generator_class=_Generator, pretty_source="".join)
    return text
