"""The command line: Hydra's flags, and the overrides as they were typed."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from moebench.core.errors import UserError, did_you_mean
from moebench.core.parser import Parser

_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


@dataclass(frozen=True)
class Arguments:
    command: str
    overrides: list[str]
    multirun: bool | None  # None where neither --run nor --multirun was given
    config_name: str
    config_path: Path | None
    config_dir: Path | None
    cfg: str | None
    package: str | None
    resolve: bool
    settings: bool
    hydra_flags: list[str]  # those that Hydra itself answers

    @classmethod
    def parse(cls, argv: list[str], commands: tuple[str, ...] = ()) -> "Arguments":
        """`commands` are offered for a stray argument."""
        options, rest = _parser().parse_known_args(argv)
        for argument in rest:
            if argument.startswith("-"):
                setting = argument.lstrip("-") + "=VALUE" * ("=" not in argument)
                hint = f" Settings are written {setting}." * argument.startswith("--")
                raise UserError(
                    f"Unknown option {argument.split('=')[0]}.{hint} See moebench --help."
                )
            if "=" not in argument and not argument.startswith("~"):
                hint = did_you_mean(argument, commands) or " See moebench --help."
                raise UserError(f"{argument!r} is neither key=value nor a command.{hint}")
        if options.experimental_rerun:
            raise UserError(
                "--experimental-rerun would load a pickle. To repeat a run from its folder, use "
                "--config-path FOLDER/.hydra."
            )
        if (options.resolve or options.package) and not options.cfg:
            raise UserError("--resolve and --package go with --cfg.")
        hydra_flags = ["--info", options.info] if options.info else []
        hydra_flags += ["--hydra-help"] * options.hydra_help + ["-sc"] * options.shell_completion
        return cls(
            shlex.join(["moebench", *argv]),
            rest,
            options.multirun,
            options.config_name,
            _folder("--config-path", options.config_path),
            _folder("--config-dir", options.config_dir),
            options.cfg,
            options.package,
            options.resolve,
            options.settings,
            hydra_flags,
        )

    @property
    def folders(self) -> list[Path]:
        """The user's, in the order in which they are searched."""
        return [folder for folder in (self.config_path, self.config_dir) if folder]

    @property
    def only_prints(self) -> bool:
        return bool(self.cfg or self.settings or self.hydra_flags)


def _parser() -> Parser:
    """Hydra keeps its own private."""
    parser = Parser("moebench", add_help=False, allow_abbrev=False)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--multirun", "-m", action="store_true", default=None)
    mode.add_argument("--run", "-r", action="store_false", dest="multirun", default=None)
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--cfg", "-c", choices=("job", "hydra", "all"))
    shown.add_argument("--info", "-i", choices=_INFO, nargs="?", const="all")
    shown.add_argument("--shell-completion", "-sc", action="store_true")
    shown.add_argument("--hydra-help", action="store_true")
    shown.add_argument("--settings", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--package", "-p")
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("--config-path", "-cp")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--experimental-rerun")
    return parser


def _folder(flag: str, text: str | None) -> Path | None:
    if text is None:
        return None
    if not (folder := Path(text).expanduser().resolve()).is_dir():
        hint = " Name the file with --config-name." if folder.is_file() else ""
        raise UserError(f"{flag} {folder} is not a folder.{hint}")
    return folder
