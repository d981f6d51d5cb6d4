"""Writes simple TeX in Unicode. A formula that would lose anything on the way stays as it is."""

# pyright: reportMissingTypeStubs=false

import re
from functools import lru_cache
from typing import Any

from pylatexenc import latex2text, latexwalker, macrospec

_RAISED = dict(zip("0123456789+-=()abcdeijkmnpTtxy∘′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉⁱʲᵏᵐⁿᵖᵀᵗˣʸ°′", strict=True))
_LOWERED = dict(zip("0123456789+-=()aeijkmnoptx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑᵢⱼₖₘₙₒₚₜₓ", strict=True))
_ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_ALIASES = {
    "le": "≤", "ge": "≥", "ne": "≠", "to": "→", "implies": "⇒", "iff": "⇔", "|": "‖", "lt": "<", "gt": ">",
    **{name: name for name in ("det", "gcd", "cot", "sec", "csc", "deg", "dim")},
}  # fmt: skip
_WRAPPERS = ("text", "textbf", "mathrm", "operatorname", "boxed")
_FRACTIONS = ("frac", "dfrac", "tfrac")

_SIZES = re.compile(r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|limits)(?![A-Za-z])\.?")
_MACRO = re.compile(r"\\([A-Za-z]+|.)", re.DOTALL)
_SPACED_MACRO = re.compile(r"\\([A-Za-z]+)(?=\s)")
_SIGN = re.compile(r"(?<!\\)[%^_]")
_SIGNS = {"%": r"\%", "^": r"\raised ", "_": r"\lowered "}
_ONE_TERM = re.compile(r"(?:\d+(?:[.,]\d+)*|[^\W\d])[⁰¹²³⁴-⁹ⁿ₀-₉]*|\([^()]*\)")
_MAX_DEPTH = 30


def _grouped(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _arguments(node: Any, l2tobj: Any) -> list[str]:
    return [l2tobj.nodelist_to_text([each]).strip() if each else "" for each in node.nodeargd.argnlist]


def _fraction(node: Any, l2tobj: Any) -> str:
    text = "/".join(map(_grouped, _arguments(node, l2tobj)))
    before, after = node.parsing_state.s[: node.pos].rstrip(), node.parsing_state.s[node.pos + node.len :]
    # Beside another factor, a slash would change what is divided.
    is_apart = re.search(r"(?:^|[-+=<>({,]|\\(?:approx|[lg]eq?|pm))$", before) and re.match(
        r"\s*(?:$|[-+=<>)},.]|\\(?:approx|[lg]eq?|pm|times|cdot)\b)", after
    )
    return text if is_apart else f"({text})"


def _root(node: Any, l2tobj: Any) -> str:
    degree, radicand = _arguments(node, l2tobj)
    return (_ROOTS.get(degree) or f"{_shifted(degree, _RAISED, '^')}√") + _grouped(radicand)


def _shifted(text: str, letters: dict[str, str], sign: str) -> str:
    tight = text.replace(" ", "")
    return "".join(letters[each] for each in tight) if set(tight) <= set(letters) else sign + _grouped(text)


def _script(node: Any, l2tobj: Any) -> str:
    [text] = _arguments(node, l2tobj)
    return _shifted(text, _RAISED, "^") if node.macroname == "raised" else _shifted(text, _LOWERED, "_")


def _contexts() -> tuple[Any, Any]:
    """The library's own writes `\\frac{a+b}{2}` as `a+b/2`, and has no exponents."""
    macros: dict[str, tuple[str, Any]] = {
        "sqrt": ("[{", _root),
        **dict.fromkeys(("raised", "lowered"), ("{", _script)),
        **dict.fromkeys(_FRACTIONS, ("{{", _fraction)),
        **dict.fromkeys(_WRAPPERS, ("{", "%s")),
        **{name: ("", sign) for name, sign in _ALIASES.items()},
    }
    reading: Any = latexwalker.get_default_latex_context_db()
    writing: Any = latex2text.get_default_latex_context_db()
    parser = macrospec.MacroStandardArgsParser
    shapes = [macrospec.MacroSpec(name, parser(shape)) for name, (shape, _) in macros.items()]
    texts = [latex2text.MacroTextSpec(name, text) for name, (_, text) in macros.items()]
    reading.add_context_category("chat", macros=shapes, prepend=True)
    writing.add_context_category("chat", macros=texts, prepend=True)
    return reading, latex2text.LatexNodes2Text(writing, strict_latex_spaces=True)


_READING, _WRITER = _contexts()


@lru_cache(256)  # a live preview renders the same formulas again and again
def to_unicode(formula: str) -> str | None:
    """`formula` has no delimiters. `None` if it is not simple."""
    source = _SIGN.sub(lambda sign: _SIGNS[sign[0]], _SPACED_MACRO.sub(_keep_space, _SIZES.sub("", formula)))
    if source.count("{") > _MAX_DEPTH or "&" in source or not all(map(_is_known, _MACRO.findall(source))):
        return None
    try:
        walker: Any = latexwalker.LatexWalker(source, _READING, tolerant_parsing=False)
        nodes, _, _ = walker.get_latex_nodes()
        return " ".join(_WRITER.nodelist_to_text(nodes).split()) or None
    except Exception:  # malformed TeX fails in many ways, and no reply may be lost to it
        return None


def _keep_space(macro: re.Match[str]) -> str:
    """TeX drops the space after a symbol and sets its own, which plain text cannot."""
    spec = _READING.get_macro_spec(macro[1])
    return macro[0] if spec and spec.args_parser.argspec else macro[0] + "{}"


def _is_known(macro: str) -> bool:
    """The library drops without a word what it has no text for."""
    spec = _WRITER.latex_context.get_macro_spec(macro)
    return macro not in ("\\", "input", "include") and bool(spec and spec.simplify_repl)
