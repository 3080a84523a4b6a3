"""Each command's arguments and options."""

import click

from orders_pipeline import cli


def described(parameter):
    if isinstance(parameter, click.Argument):
        words = ["ARGUMENTS..." if parameter.nargs == -1 else "ARGUMENT"]
    else:
        words = [*parameter.opts, *([] if parameter.is_flag else ["VALUE"])]
    if isinstance(parameter.type, click.Choice):
        words[-1] = "|".join(parameter.type.choices)
    if parameter.required:
        words.append("(required)")
    if parameter.multiple:
        words.append("(repeatable)")
    if parameter.default and isinstance(parameter.default, str | int):
        words.append(f"(default {parameter.default})")
    return f"    {' '.join(words)}"


def test_commands(frozen):
    commands = {f"orders {name}": each for name, each in sorted(cli.orders.commands.items())}
    frozen(
        "commands",
        (
            line
            for name, command in ({"orders": cli.orders} | commands).items()
            for line in (name, *sorted(map(described, command.params)))
        ),
    )
