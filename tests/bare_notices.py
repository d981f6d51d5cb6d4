"""Follows each way into a chat back through its module, to any words that do not come from the catalogs."""

import ast
import re

SINKS = {
    **dict.fromkeys(("Notice", "notice", "ReplyPayload", "Button", "Command", "TurnResult", "Chunk"), 0),
    **dict.fromkeys(("send_final_reply", "send_block_reply", "send_tool_result", "tell_meanwhile"), 0),
    **dict.fromkeys(("conclude", "Unreadable", "PairingError", "AgentFailed", "reading.problems.append"), 0),
    **dict.fromkeys(("TurnFailed", "InputRefused", "api.send", "api.command"), 1),
    **dict.fromkeys(("poster.post", "conversations.post", "alerts.open", "facts.report"), 1),
    "api.button": 0,
    "translate": 0,
    "as_payload": 0,
}
"""The end of each call's name, with the place of the argument that a chat sees."""
KEYWORDS = {
    "ApprovalRequest": ("title", "description"),
    "ReplyPayload": ("text",),
    "TurnResult": ("postscript",),
}
ATTACHMENTS = r"download|check_(size|kind)|too_large|^(take|_parse)$"
"""The functions whose `Refused` is told to the sender of a file."""
CATALOG = ("_", "ngettext")
WORD = re.compile(r"[A-Za-z]{2}")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def bare_notices(source, constants=()):
    """The line and the words of each. `constants` are the assignments that the module may import."""
    tree = ast.parse(source)
    return sorted({(node.lineno, ast.unparse(node)) for node in _Module(tree, constants).findings()})


def constants_of(source):
    return [each for each in ast.parse(source).body if isinstance(each, ast.Assign | ast.AnnAssign)]


def _ends_with(name, ending):
    return re.search(rf"(^|[._]){re.escape(ending)}$", name)


def _given_to(name, nodes):
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                yield from (v for t, v in zip(targets, values, strict=False) if ast.unparse(t) == name)
            case (
                ast.Assign(targets=[target])
                | ast.AnnAssign(target=target)
                | ast.AugAssign(target=target)
                | ast.NamedExpr(target=target)
            ):
                if node.value and ast.unparse(target) == name:
                    yield node.value
            case ast.Call(func=ast.Attribute(attr="append" | "extend", value=target)):
                if ast.unparse(target) == name:
                    yield from node.args


class _Module:
    def __init__(self, tree, constants):
        self.tree = tree
        self.functions = [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)]
        self.scope_of = {node: function for function in self.functions for node in ast.walk(function)}
        self.imported = {
            each.name for node in tree.body if isinstance(node, ast.ImportFrom) for each in node.names
        }
        self.constants = constants

    def findings(self):
        for sink in self.sinks():
            for node, is_flattened in self.origins(sink, False, set()):
                is_bare = isinstance(node, ast.Constant) and WORD.search(node.value)
                if is_bare or (is_flattened and isinstance(node, ast.Call)):
                    yield node

    def sinks(self):
        for call in (node for node in ast.walk(self.tree) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func)
            for ending, place in SINKS.items():
                if _ends_with(name, ending):
                    yield from call.args[place : place + 1]
            for ending, keywords in KEYWORDS.items():
                if _ends_with(name, ending):
                    yield from (each.value for each in call.keywords if each.arg in keywords)
            if name == "Refused" and re.search(ATTACHMENTS, getattr(self.scope_of.get(call), "name", "")):
                yield from call.args
            elif name in CATALOG:
                yield from (each.value for each in call.keywords)
            elif name in ("join", "plain"):
                yield from call.args
        for function in self.functions:
            head = " ".join(
                map(ast.unparse, filter(None, [*function.decorator_list, function.args, function.returns]))
            )
            if re.search(r"api\.(command|on_button)\(|: Invocation\b|\bText( \| None)?$", head):
                yield from self.returns(function)

    def returns(self, function):
        found = (node for node in ast.walk(function) if isinstance(node, ast.Return))
        return [node.value for node in found if node.value and self.scope_of[node] is function]

    def origins(self, node, is_flattened, seen):
        """The literals and catalog calls that it is made of. Flattened, the latter can no longer be translated."""
        if (node, is_flattened) in seen:
            return
        seen.add((node, is_flattened))
        is_literal = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_literal or (isinstance(node, ast.Call) and ast.unparse(node.func) in CATALOG):
            yield node, is_flattened
        else:
            parts, flattens = self.parts(node)
            for part in parts:
                yield from self.origins(part, is_flattened or flattens, seen)

    def parts(self, node):
        match node:
            case ast.JoinedStr(values=parts):
                return parts, True
            case ast.BinOp(op=ast.Add() | ast.Mod()):
                return [node.left, node.right], True
            case ast.Call(func=ast.Attribute(attr="format" | "join", value=receiver)):
                return [receiver, *node.args], True
            case ast.IfExp():
                return [node.body, node.orelse], False
            case (
                ast.BoolOp(values=parts)
                | ast.Dict(values=parts)
                | ast.List(elts=parts)
                | ast.Tuple(elts=parts)
            ):
                return parts, False
            case ast.FormattedValue() | ast.Starred() | ast.Await() | ast.Subscript() | ast.NamedExpr():
                return [node.value], False
            case ast.ListComp(elt=part) | ast.GeneratorExp(elt=part):
                return [part], False
            case ast.Call(func=ast.Name(id="join")):
                return node.args, False
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name)):
                return [each for f in self.functions if f.name == name for each in self.returns(f)], False
            case ast.Attribute(value=ast.Name(id="self")):
                return list(_given_to(ast.unparse(node), ast.walk(self.tree))), False
            case ast.Name(id=name):
                local = ast.walk(self.scope_of[node]) if node in self.scope_of else ()
                outer = self.constants if name in self.imported else self.tree.body
                return list(_given_to(name, local)) or list(_given_to(name, outer)), False
        return [], False
