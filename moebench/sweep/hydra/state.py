"""Hydra's global state, set up for one command and then handed back as it was."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.experimental.callback import Callback
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import HydraContext

from moebench.core.components import look_in
from moebench.settings.presets import CONF, schema
from moebench.sweep.hydra.upgrade import upgraded_copy

NO_LOGGING = {"root": None}  # with which a plugin leaves Python's logging as it finds it


@contextmanager
def initialised(folders: Sequence[Path], config_name: str = "config") -> Iterator[None]:
    """Configs are looked for in the user's `folders` and then in ours, also inside another app."""

    class UsersFolders(SearchPathPlugin):
        def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
            for folder in reversed([*upgraded, *folders]):
                search_path.prepend("command-line", f"file://{folder}")

    plugins = copy.deepcopy(Plugins.instance())
    # Hydra's public `get_state` gives copies only, and the caller must get its own objects back.
    theirs, state = Singleton._instances, Singleton.get_state()
    Singleton.set_state(state | {"instances": state["instances"] | {Plugins: plugins}})
    try:
        GlobalHydra.instance().clear()
        HydraConfig.instance().cfg = None
        ConfigStore.instance().store(name="schema", node=schema())
        plugins.register(UsersFolders)
        for folder in folders:
            look_in(folder)
        warnings.filterwarnings("ignore", r"\s*The version_base")  # 1.3 needs it, and 1.4 does not
        with upgraded_copy(folders, config_name) as upgraded:
            initialize_config_dir(str(CONF), job_name="moebench", version_base="1.3")
            yield
    finally:
        Singleton.set_state(state | {"instances": theirs})


def plugin_context(loader: Any = None) -> HydraContext:
    """For a launcher or a sweeper. It has no callbacks, since the command calls those itself."""
    no_callbacks: Any = Callback()  # does nothing, and is called just as Hydra's private list is
    return HydraContext(loader or GlobalHydra.instance().config_loader(), no_callbacks)
