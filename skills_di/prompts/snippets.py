"""`Snippets`: named pieces of text that prompts share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typing_extensions import Doc

from skills_di.data_files import FilePath, read_json, read_toml
from skills_di.errors import DeclarationError, ToolError
from skills_di.injection.markers import IgnoreDepends
from skills_di.json_values import spelling
from skills_di.plain_arguments import require_values
from skills_di.prompts.nearest import no_such
from skills_di.tools.kinds.function import function_blueprint
from skills_di.tools.options import Access, Options, When, legal_name
from skills_di.tools.tool import Tool

_Loader = Callable[..., Any]
_DESCRIPTION = "Look up a piece of text."
_MOST_KEYS_LISTED = 50


class Snippets(Tool):
    """A view action that returns the text under a key: `{{ house_style("tone") }}`.

    If you give it to `Template(tools=)`, only that template can call it. If you give it to an agent, the agent's
    templates and its model can.

    Args:
        name: The name that templates and models call.
        texts: Text by key. A nested mapping's keys are joined with dots.
        description: What a model reads about the tool.
        when: As for `tool_method`.
    """

    __slots__ = ("_keys", "_loader")

    def __init__(
        self, name: str, texts: Mapping[str, Any], *, description: str = _DESCRIPTION, when: When = True
    ) -> None:
        require_values(name=name, texts=texts)
        own = _flattened(texts, f"the snippets `{legal_name(name)}`")
        self._keys = sorted(own)
        if not own:
            raise DeclarationError(f"the snippets `{name}` are empty. Give at least one key and its text.")

        def load() -> Mapping[str, str]:
            return own

        listed = f"One of: {', '.join(self._keys)}." if len(own) <= _MOST_KEYS_LISTED else "The name of the text."

        async def look_up(key: Annotated[str, Doc(listed)], texts: Any = IgnoreDepends(load)) -> str:
            if key not in texts:
                raise ToolError(no_such("snippet", key, texts))
            return str(texts[key])

        load.__qualname__ = look_up.__qualname__ = name  # For errors and logs.
        self._loader = load
        blueprint = function_blueprint(
            look_up, Options(access=Access.VIEW, name=name, description=description, when=when)
        )
        super().__init__(replace(blueprint, source=spelling(own)))

    @classmethod
    def from_file(
        cls, path: FilePath, *, name: str | None = None, description: str = _DESCRIPTION, when: When = True
    ) -> "Snippets":
        """Read the texts from a `.toml` or `.json` file. The default name is the file's stem, with `_` for `-`."""
        require_values(path=path)
        path = Path(path)
        if (read := {".toml": read_toml, ".json": read_json}.get(path.suffix.lower())) is None:
            raise DeclarationError(f"{path} cannot hold snippets: its name must end in .toml or .json.")
        texts = _flattened(read(path), f"the snippets in {path}")
        return cls(name or path.stem.replace("-", "_"), texts, description=description, when=when)

    def bind(self, texts: Mapping[str, Any] | _Loader) -> dict[_Loader, _Loader]:
        """Return an item for `scopes=` that replaces some of the texts. The other texts stay as they were.

        Args:
            texts: A mapping, or a loader that returns one.

        Raises:
            DeclarationError: The mapping has a key that the snippets lack. A loader's keys are checked when it runs.
        """
        fixed = None if callable(texts) else self._checked(texts)
        loader = texts if callable(texts) else lambda: fixed

        def lay_over(beneath: Any = IgnoreDepends(self._loader), given: Any = IgnoreDepends(loader)) -> Any:
            return {**beneath, **self._checked(given)}

        return {self._loader: lay_over}

    def _checked(self, texts: Any) -> dict[str, str]:
        flat = _flattened(texts, f"the overrides of `{self.name}`")
        if unknown := flat.keys() - self._keys:
            raise DeclarationError(
                f"`{self.name}` cannot be overridden: {no_such('snippet', min(unknown), self._keys)}"
            )
        return flat


def _flattened(texts: Any, subject: str) -> dict[str, str]:
    if not isinstance(texts, Mapping):
        raise DeclarationError(f"{subject} must map keys to text, and not be a {type(texts).__name__}.")
    flat: dict[str, str] = {}
    for key, text in _leaves(texts, ""):
        if not isinstance(text, str):
            raise DeclarationError(f"`{key}` in {subject} is of type {type(text).__name__}. Put it in quotes.")
        if key in flat:
            raise DeclarationError(f"`{key}` appears twice in {subject}. Keep one.")
        flat[key] = text
    return flat


def _leaves(texts: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in texts.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
