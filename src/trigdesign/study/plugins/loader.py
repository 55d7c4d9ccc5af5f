"""Loading a function from a `module:function` reference, in the package or in the user's files.

A user's module is imported as a submodule of a synthetic root package, so its name cannot collide
with a library's. Its own imports are resolved by `UserCodeLoader`, a finder on `sys.meta_path`.
"""

import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from trigdesign._utils.errors import InputError, build_unknown_name_error
from trigdesign.study.plugins.shared_state import publish_value

PACKAGE_DIRECTORY = Path(__file__).parents[2]
STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
_IMPORTLIB_PATH_PREFIXES = ("<frozen importlib", f"{STDLIB_DIRECTORY}{os.sep}importlib")
_INTERACTIVE_FILES = ("<stdin", "<python-input", "<ipython-input")
ROOT_PACKAGE = "_trigdesign_user"
#: The audit event for each candidate file of an import, whether or not it exists.
IMPORT_LOOKUP_EVENT = "trigdesign.import_lookup"


def is_third_party_path(path: str) -> bool:
    """Return whether `path` is inside a site-packages or dist-packages directory."""
    return "/site-packages" in path or "/dist-packages" in path


def is_installed_path(path: str) -> bool:
    """Return whether `path` belongs to a library, the standard library or this package.

    A pseudo file name such as `<frozen os>` also counts as installed.
    """
    return is_third_party_path(path) or path.startswith(
        (STDLIB_DIRECTORY, f"{PACKAGE_DIRECTORY}{os.sep}", "<")
    )


class UserCodeLoader:
    """A context manager that loads users' functions and resolves the imports in their files.

    An import in a user's file searches the installed libraries first, so that no file shadows one,
    then the directory of that file, and then `directories`. Each directory has a separate module
    cache, so two directories may each have a `helper.py`. The context disables .pyc writing.

    Parameters
    ----------
    directories
        The directories to search for users' modules, in order of precedence.
    """

    def __init__(self, directories: Iterable[str | Path] = ()) -> None:
        self.directories = list(dict.fromkeys(Path(entry).absolute() for entry in directories))
        self._user_module_names: set[str] = set()
        self._modules_by_directory: dict[Path | None, dict[str, ModuleType]] = {}
        self._active_directory: Path | None = None
        self._file_by_module_name: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        self._saved_sys_path = sys.path[:]
        self._saved_dont_write_bytecode = sys.dont_write_bytecode
        sys.path += map(str, self.directories)
        self._initial_sys_path = sys.path[:]
        sys.dont_write_bytecode = True
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._activate_directory(None)
        sys.meta_path.remove(self)
        sys.path[:] = self._saved_sys_path
        sys.dont_write_bytecode = self._saved_dont_write_bytecode

    @property
    def loaded_modules(self) -> list[ModuleType]:
        """The user's modules that have been imported from any directory, possibly with repeats."""
        cached_modules = [
            module for modules in self._modules_by_directory.values() for module in modules.values()
        ]
        active_modules = [
            sys.modules[name] for name in sorted(self._user_module_names) if name in sys.modules
        ]
        return cached_modules + active_modules

    def load_function(self, reference: str) -> Any:
        """Return the callable that `reference` names, in the form `module:function`.

        Both parts may be dotted. A user's function is wrapped, so that the modules of its
        directory are in `sys.modules` during each call.

        Raises
        ------
        InputError
            If the module is missing or fails to import, or has no such callable.
        """
        module_name, _, function_name = reference.partition(":")
        if module_name.endswith(".py"):
            raise InputError(
                f"write {module_name.removesuffix('.py')}:{function_name}, without .py"
            )
        if module_name.split(".")[0] == PACKAGE_DIRECTORY.name:
            return _get_function(import_module(module_name), function_name)
        directory = next(
            (entry for entry in self.directories if _contains_module(entry, module_name)), None
        )
        if directory is None:
            raise InputError(f"there is no file {module_name.replace('.', '/')}.py in {Path.cwd()}")
        self._install_root_package(directory)
        try:
            module = import_module(f"{ROOT_PACKAGE}.{module_name}")
        except Exception as error:
            raise InputError(f"{module_name}.py cannot be loaded: {format_error(error)}") from error
        function = _get_function(module, function_name)

        @wraps(function, updated=())
        def call_with_directory_modules(*args: Any, **kwargs: Any) -> Any:
            previous_directory = self._activate_directory(directory)
            self._publish_modules()
            try:
                return function(*args, **kwargs)
            finally:
                self._activate_directory(previous_directory)

        return call_with_directory_modules

    def import_modules(self, directory: Path, files: dict[str, str | None]) -> None:
        """Import, in a worker process, the modules that its job has loaded for `directory`.

        `files` maps each module name to its file, or to None for a package without one.
        """
        self._install_root_package(directory)
        self._file_by_module_name = files
        for name in files:
            import_module(name)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        """Return the spec of a top-level module that a user's file imports.

        This implements `importlib.abc.MetaPathFinder`. For a submodule, or an import by installed
        code, it returns None, which defers to the next finder.
        """
        if path is not None:
            if name.partition(".")[0] in self._user_module_names:
                self._user_module_names.add(name)
            return None
        if known_file := self._file_by_module_name.get(name):
            self._user_module_names.add(name)
            return spec_from_file_location(name, known_file)
        stack_files = (
            frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))
        )
        importing_file = next(
            file for file in stack_files if not file.startswith(_IMPORTLIB_PATH_PREFIXES)
        )
        if is_installed_path(importing_file):
            return None
        for entry in self._build_search_path(importing_file):
            is_installed = is_installed_path(entry)
            may_contain_module = (
                is_installed or _contains_module(Path(entry), name) or Path(entry, name).is_dir()
            )
            if not may_contain_module:
                continue
            spec = PathFinder.find_spec(name, [entry])
            if spec and spec.loader:  # A namespace package has no loader.
                if not is_installed:
                    self._user_module_names.add(name)
                return spec
        return None

    def _build_search_path(self, importing_file: str) -> list[str]:
        """Return the directories to search for an import in `importing_file`, in order."""
        # The libraries come first, with the entries that users' code has added to `sys.path`.
        priority_entries = [
            entry
            for entry in sys.path
            if entry not in self._initial_sys_path or is_installed_path(entry)
        ]
        importing_directory = str(Path(importing_file).parent)
        return [*priority_entries, importing_directory, *map(str, self.directories), *sys.path]

    def _install_root_package(self, directory: Path) -> None:
        """Make `directory` a package, so that its files can have any name and relative imports."""
        self._activate_directory(directory)
        spec = ModuleSpec(ROOT_PACKAGE, None, is_package=True)
        spec.submodule_search_locations = [str(directory)]
        sys.modules.setdefault(ROOT_PACKAGE, module_from_spec(spec))
        self._user_module_names.add(ROOT_PACKAGE)

    def _publish_modules(self) -> None:
        """Publish the arguments with which a worker process calls `import_modules`."""
        names = sorted(name for name in self._user_module_names if name in sys.modules)
        files = {name: getattr(sys.modules[name], "__file__", None) for name in names}
        publish_value("modules", {"directory": str(self._active_directory), "files": files})

    def _activate_directory(self, directory: Path | None) -> Path | None:
        """Swap the modules of `directory` into `sys.modules`, and return the previous directory."""
        previous_directory = self._active_directory
        self._active_directory = directory
        if directory != previous_directory:
            self._modules_by_directory[previous_directory] = {
                name: sys.modules.pop(name)
                for name in self._user_module_names
                if name in sys.modules
            }
            sys.modules.update(self._modules_by_directory.get(directory, {}))
        return previous_directory


def list_user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of the traceback of `error` that are in users' code, outermost first."""
    frames = traceback.extract_tb(error.__traceback__)
    return [
        frame
        for frame in frames
        # The file names of an interactive session are like those of frozen modules.
        if not is_installed_path(frame.filename) or frame.filename.startswith(_INTERACTIVE_FILES)
    ]


def format_error(error: BaseException) -> str:
    """Return the type and message of `error`, with its innermost file and line in users' code.

    For an `InputError`, only the message is returned.
    """
    if isinstance(error, InputError):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    user_frames = list_user_frames(error)
    if not user_frames:
        return message
    innermost_frame = user_frames[-1]
    return f"{message} ({Path(innermost_frame.filename).name}, line {innermost_frame.lineno})"


@contextmanager
def annotate_config_errors(config_path: str) -> Iterator[None]:
    """Reraise any exception as an `InputError` whose message starts with `config_path`."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{config_path}: {format_error(error)}") from error


def _contains_module(directory: Path, module_name: str) -> bool:
    """Return whether `directory` has the module or package, and audit both candidate files."""
    stem = directory.joinpath(*module_name.split("."))
    candidate_files = (stem / "__init__.py", Path(f"{stem}.py"))
    for file in candidate_files:
        sys.audit(IMPORT_LOOKUP_EVENT, file)
    return any(file.is_file() for file in candidate_files)


def _get_function(module: ModuleType, name: str) -> Any:
    """Return the callable at the dotted attribute path `name` of `module`."""
    file_name = Path(module.__file__ or "").name
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError:
        callable_names = [key for key, value in vars(module).items() if callable(value)]
        raise build_unknown_name_error(f"function in {file_name}:", name, callable_names) from None
    if not callable(function):
        raise InputError(f"{name} in {file_name} is not a function")
    return function
