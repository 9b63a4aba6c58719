"""Print `docs/settings.md` from the setting declarations. `make docs` runs this script."""

import json
from collections.abc import Iterator

from nirvis.config.settings import Settings, describe_settings
from nirvis.config.spec import Spec

INTRODUCTION = """# Settings

A spec consists of these settings. It is the file that `--spec` and the sidebar read, the body of `POST /datasets`, and
the arguments of `nirvis.Spec`. Omitted settings keep their defaults. A default in brackets is a range, `[min, max]`,
that each shot or person samples from; a single number fixes the value. An unknown name or an invalid value is rejected
with an error that names the setting. `preset` is accepted beside the settings: see [Camera](camera.md#presets).

`make docs` generates this page from the code.
"""


def format_section(group: Settings, path: tuple[str, ...] = (), description: str = "") -> Iterator[str]:
    """Yield the Markdown lines for `group`, followed by those for its subgroups."""
    settings = describe_settings(type(group))
    if path:
        yield f"## `{'.'.join(path)}`\n\n{description}.\n"
    yield "| Setting | Default | Valid values | Description |\n|---|---|---|---|"
    for setting in settings:
        if setting.kind != "group":
            is_numeric = setting.kind in ("int", "float", "range", "float_or_range")
            valid_values = (
                f"{setting.minimum:,.10g} to {setting.maximum:,.10g}" if is_numeric else ", ".join(setting.choices)
            )
            if setting.kind == "float_or_range":
                valid_values += ", or a range"
            default = json.dumps(getattr(group, setting.name))
            yield f"| `{setting.name}` | `{default}` | {valid_values} | {setting.help} |"
    yield ""
    for setting in settings:
        if setting.kind == "group":
            yield from format_section(getattr(group, setting.name), (*path, setting.name), setting.help)


def format_page() -> str:
    """Return the complete page."""
    return "\n".join([INTRODUCTION, *format_section(Spec())])


if __name__ == "__main__":
    print(format_page(), end="")
