"""`@command` makes a function public. Its signature names its options, and the command line is made from that."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from spr_cli.api import sources
from spr_cli.api.call import Call, Front
from spr_cli.api.conflicts import check_conflicts
from spr_cli.api.embedding import folder_paths, settle
from spr_cli.api.kinds import SHEET, SOURCE, SWITCH
from spr_cli.api.options import OPTIONS, Option
from spr_cli.api.results import Result
from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.data.encoders.embedding import embedding

P = ParamSpec("P")
R = TypeVar("R", bound=Result)
Later = Callable[[], R]  # a result has arrays with a value for each row, which the command line has no use for


@dataclass(frozen=True)
class Command:
    work: Callable[..., Later[Any]]
    signature: inspect.Signature  # with a parameter for each option
    options: Mapping[str, Option]
    examples: tuple[str, ...]  # of the command line

    def checked(self, name: str, value: Any, typed: bool = False) -> Any:
        """A plain value of the option's kind. `typed` is for text from the command line."""
        kind = self.options[name].kind
        try:
            return kind.check(kind.parse(value) if typed else value)
        except ValueError:
            text = "{name} must be {wanted}, not {value!r}."
            raise InputError.of("bad_option", text, name=option(name), wanted=kind.wanted, value=value) from None

    def run(self, options: dict[str, Any], front: Front) -> tuple[Call, Later[Any]]:
        """`options` are checked. Those that are None, empty or at a switch's default count as not given."""
        given = {
            name: value
            for name, value in options.items()
            if not (self.options[name].kind is SWITCH and value == self.options[name].negated)
            and not (self.options[name].many and not value and name != "unlabelled")
        }
        call = Call(self.work.__name__, given, self.options, front)
        embedded = settle(given, self.options, call)
        if "features" in self.options and "features" not in given and call.name != "draw":
            raise InputError.of("no_data", "No data is given; name it first, or give {option.images:FOLDER}.")
        check_conflicts(call.name, given)
        with ExitStack() as stack:
            stack.enter_context(embedding(embedded))
            call.begin(stack)
            later = self.work(call, **given)
            try:
                call.publish()
            except BrokenPipeError:
                front.say(*call.findings)
                raise
        return call, later

    def from_python(self, arguments: Mapping[str, Any]) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None or name == "seed"}
        if sources.is_pair(pair := given.get("reference", ())):
            given |= {"reference": pair[0], "reference_labels": pair[1]}
        items = {name: _items(name, self.options[name], value) for name, value in given.items()}
        for name, parameter in self.signature.parameters.items():
            # An empty list of samples would drop the guarantee in silence.
            if not items.get(name) and (parameter.default is parameter.empty or name == "verified" in items):
                raise InputError.of("bad_option", "{name} is empty.", name=option(name))
        first, options = "features" if "features" in given else "labels", dict[str, Any]()
        main, index = next(iter(items.get(first, ())), None), sources.pandas_index(*items.get(first, ()))
        for name, each in items.items():
            if name == "list":
                each = [sources.listed(each[0], main, index)]
            elif self.options[name].kind is SOURCE and name not in (first, "reference", "against", "test"):
                rows = items.get(name.removesuffix("_labels") if name.endswith("_labels") else first, [])
                rows = rows[:1] if name == "test_labels" else rows  # the others are embeddings, not shards
                each = [sources.with_column_marked(item, next(iter(rows), None)) for item in each]
                for item in each:
                    sources.check_paired(name, sources.pandas_index(item), sources.pandas_index(*rows))
            each = [self.checked(name, item) for item in each]
            options[name] = each if self.options[name].many else each[0]
        call, later = self.run(options, Front())
        summary, warnings = call.summary(), tuple(map(str, call.warnings))  # YAML and others refuse a subclass of str
        text = "\n".join([*summary.lines(), *call.findings])
        index = folder_paths(call.options) if index is None else index
        return replace(later(), warnings=warnings, summary=text, _index=index)


def _items(name: str, declared: Option, value: Any) -> list[Any]:
    if not declared.many:
        return [value]
    if declared.kind is SOURCE:
        return sources.as_list(name, value)
    if declared.kind is SHEET:
        return list(value) if isinstance(value, list | tuple) else [value]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def command(
    *examples: str, **own: Option | str
) -> Callable[[Callable[Concatenate[Call, P], Later[R]]], Callable[P, R]]:
    """`own` are the options that only this command has, or its own help for a shared one.

    The function gets the options that were given, but reads its data through the `Call`.
    """

    def public(work: Callable[Concatenate[Call, P], Later[R]]) -> Callable[P, R]:
        _, *parameters, rest = inspect.signature(work).parameters.values()
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in get_args(rest.annotation)[0].__annotations__
        ]
        options = {each.name: own.get(each.name) or OPTIONS[each.name] for each in parameters}
        declared = {
            name: each if isinstance(each, Option) else replace(OPTIONS[name], help=each)
            for name, each in options.items()
        }
        whole = Command(work, inspect.Signature(parameters), declared, examples)

        @functools.wraps(work)
        def function(*positional: P.args, **keywords: P.kwargs) -> R:
            result: R = whole.from_python(whole.signature.bind(*positional, **keywords).arguments)
            return result

        lines = (
            textwrap.fill(f"{name}: {each.help}", 110, subsequent_indent="    ") for name, each in declared.items()
        )
        function.__doc__ = f"{inspect.getdoc(work)}\n\nArgs:\n{textwrap.indent(chr(10).join(lines), '    ')}"
        vars(function).update(__signature__=whole.signature, command=whole)
        return function

    return public
