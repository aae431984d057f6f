"""From PTX text to a `Module`, with every syntax error found in one pass."""

import re

from ptxtool.core.diagnostics import Diagnostic, DiagnosticError
from ptxtool.core.source import Source
from ptxtool.syntax import directives
from ptxtool.syntax.declarations import LINKAGES, parameters, skip_attributes, variables
from ptxtool.syntax.lexer import Tokens, syntax_error
from ptxtool.syntax.nodes import Block, Directive, Function, Module, Name, Target, Unparsed, Variable, Version
from ptxtool.syntax.operands import plain_name
from ptxtool.syntax.recovery import at_function, at_statement, report_once, skip_statement
from ptxtool.syntax.statements import DECLARATION_STARTS, block, stray

_Item = Function | Variable | Directive | Unparsed

_MODULE_STARTS = {".version", ".target", ".address_size", ".section", ".file", *LINKAGES}


def parse(source: Source) -> tuple[Module, list[Diagnostic]]:
    """Never raises: what cannot be read is reported, and stands in the tree as `Unparsed`."""
    tokens = Tokens(source)
    module = Module(source, None, None, None, (), ())
    items: list[_Item] = []
    while tokens.kind != "end":
        start = tokens.start
        try:
            items += _item(tokens, module)
        except DiagnosticError as error:
            items.append(_skip_item(tokens, start, error))
    module.items, module.comments = tuple(items), tuple(tokens.comments)
    swallowed = next((i for i, d in enumerate(tokens.diagnostics) if d.code == "unclosed-comment"), None)
    if swallowed is not None:  # all that seems to be missing after it is inside it
        del tokens.diagnostics[swallowed + 1 :]
    return module, sorted(tokens.diagnostics, key=lambda d: d.span.start if d.span else 0)


def _item(tokens: Tokens, module: Module) -> list[_Item]:
    if at_function(tokens):
        function = _signature(tokens)
        function.body = _body(tokens, function.linkage)
        return [*_nested_functions(tokens), function]
    if tokens.text in (".version", ".target", ".address_size"):
        _header(tokens, module)
        return []
    if tokens.text in directives.OF_MODULES:
        return [directives.directive(tokens)]
    if tokens.text.partition("::")[0] in DECLARATION_STARTS:
        return [*variables(tokens)]
    if tokens.kind == "dotted":
        raise directives.misplaced(tokens)
    if tokens.text in (";", "#"):
        return [*stray(tokens)]
    if tokens.text == "}":
        help = "Remove it, or add the `{` that it should close."
        raise DiagnosticError(Diagnostic("unbalanced-braces", "this `}` closes nothing", tokens.span, help))
    after_function = tokens.source.text[tokens.previous_end - 1 : tokens.previous_end] == "}"
    if after_function and at_statement(tokens):
        message, help = (
            "this `}` ends the function, but code follows it",
            "Remove it, or add the `{` that it lacks.",
        )
        raise DiagnosticError(
            Diagnostic("unbalanced-braces", message, tokens.since(tokens.previous_end - 1), help)
        )
    raise tokens.unexpected(
        "a directive", "Instructions belong in a function, and comments start with `//`.", begins=True
    )


def _skip_item(tokens: Tokens, start: int, error: DiagnosticError) -> Unparsed:
    """Code outside a function has one cause, so all of it goes, up to what can only be the module's."""
    skipped = skip_statement(tokens, start, error).span.text
    in_code = "{" in skipped or not skipped.startswith(".")
    while tokens.kind != "end" and not at_function(tokens) and tokens.text not in _MODULE_STARTS:
        in_code = in_code or tokens.text == "{"
        if tokens.text in (".global", ".const", ".shared") and tokens.starts_line and not in_code:
            break
        tokens.advance()
    return Unparsed(tokens.since(start))


def _header(tokens: Tokens, module: Module) -> None:
    start, word = tokens.start, tokens.text
    if word == ".address_size":
        module.address_size = directives.directive(tokens)
        return
    tokens.advance()
    if word == ".target":
        names = directives.target_names(tokens)
        module.target = module.target or Target(tokens.since(start), tuple(names))
        return
    number = re.fullmatch(r"(\d{1,4})\.(\d{1,4})", tokens.text)
    if number is None:
        raise tokens.unexpected("a version", "Give a major and a minor number, as in `.version 8.0`.")
    tokens.advance()
    if module.version:
        raise syntax_error(
            "the module has a `.version` already", tokens.since(start), "Remove one of the two."
        )
    module.version = Version(tokens.since(start), (int(number[1]), int(number[2])))


def _signature(tokens: Tokens) -> Function:
    start = tokens.start
    linkage = tokens.take().text[1:] if tokens.text in LINKAGES else None
    is_entry = tokens.take().text == ".entry"
    skip_attributes(tokens)
    returns = () if is_entry else parameters(tokens)
    name = _function_name(tokens)
    params = parameters(tokens)
    tuning = _function_directives(tokens)
    return Function(tokens.since(start), name, is_entry, params, returns, tuning, None, linkage)


def _nested_functions(tokens: Tokens) -> list[Function]:
    """A `.func` declared within a body counts as the module's, which only widens where it is seen."""
    resume, found = tokens.previous_end, []
    for start in tokens.nested_functions:
        tokens.seek(start)
        found.append(_signature(tokens))
    tokens.nested_functions.clear()
    tokens.seek(resume)
    return found


def _function_name(tokens: Tokens) -> Name:
    """A bad name is reported and kept, so that the body still gets checked."""
    start = tokens.start
    try:
        name = plain_name(tokens, "the function's name")
        if tokens.kind == "mark" and tokens.text not in "({;" and not tokens.starts_line:
            raise tokens.unexpected("`(`", "A name is made of letters, digits, `_` and `$`.")
    except DiagnosticError as error:
        report_once(tokens, error.diagnostics[0])
        while tokens.text not in ("(", ";", "{", "") and not tokens.starts_line:
            tokens.advance()
        return Name(tokens.since(start), tokens.since(start).text)
    return name


def _function_directives(tokens: Tokens) -> tuple[Directive, ...]:
    found = []
    while tokens.kind == "dotted" and not _at_next_statement(tokens):
        start = tokens.start
        try:
            if tokens.text not in directives.OF_FUNCTIONS:
                raise directives.misplaced(tokens)
            found.append(directives.directive(tokens))
            if tokens.text == ";" and tokens.source.text[tokens.end : tokens.end + 80].lstrip().startswith(
                "{"
            ):
                stray(tokens)
        except DiagnosticError as error:
            report_once(tokens, error.diagnostics[0])
            while tokens.text not in ("{", "") and (tokens.start == start or tokens.kind != "dotted"):
                tokens.advance()
    return tuple(found)


def _at_next_statement(tokens: Tokens) -> bool:
    word = tokens.text
    return word in DECLARATION_STARTS or word in _MODULE_STARTS or word == ".loc" or at_function(tokens)


def _body(tokens: Tokens, linkage: str | None) -> Block | None:
    if tokens.text == "{":
        return block(tokens, tokens.take())
    if tokens.accept(";"):
        return None
    is_module_level = tokens.text in _MODULE_STARTS or tokens.text in (".global", ".const", ".tex")
    if linkage == "extern" or tokens.kind == "end" or at_function(tokens) or is_module_level:
        return None  # ptxas takes a declaration with no `;`
    opener = tokens.since(tokens.previous_end - 1)
    if at_statement(tokens):
        message, help = "the function's body lacks its `{`", "Add it after the header."
        report_once(tokens, Diagnostic("unbalanced-braces", message, opener, help))
    else:
        report_once(
            tokens, tokens.unexpected("`{`", "The function's body follows its parameters.").diagnostics[0]
        )
        while tokens.text not in ("{", "") and not at_function(tokens):
            tokens.advance()
        if not tokens.accept("{"):
            return None
    return block(tokens, opener)
