"""Which command a command line asks for."""

COMMANDS = ("predict", "report", "aggregate", "fetch")  # each a module here, with a `main(argv)`


def chosen_command(argv: list[str]) -> tuple[str, list[str]]:
    """Its name and its arguments."""
    if argv[:1] and argv[0] in COMMANDS:
        return argv[0], argv[1:]
    if "--version" in argv:
        return "version", argv
    return "usage" if {"-h", "--help"} & set(argv) or argv == ["help"] else "sweep", argv
