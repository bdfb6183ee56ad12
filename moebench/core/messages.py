"""Progress, warnings and errors, on standard error. Users' text is never read as markup."""

import functools

from rich.console import Console

from moebench.core.text import printable_in


@functools.cache
def console() -> Console:
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(message: str, style: str | None = None) -> None:
    lines = (printable_in(console().encoding, line) for line in message.splitlines())
    console().print("\n".join(lines), style=style)


def warn(message: str) -> None:
    tell(f"Warning: {message}", "yellow")


def warn_by_data_set(warnings: dict[str, list[str]]) -> None:
    for dataset, texts in warnings.items():
        for text in texts:
            warn(f"{dataset}: {text}")


def error(message: str) -> None:
    tell(f"Error: {message}", "red")
