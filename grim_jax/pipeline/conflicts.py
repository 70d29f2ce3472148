"""What a user typed either takes effect, or is refused or named: no method drops it unseen."""

from collections.abc import Collection, Mapping

from grim_jax import frozen, settings
from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.pipeline.methods import Choices


def overridden(config: Config, methods: Mapping[str, Choices], flags: Collection[str]) -> list[str]:
    """A line for each setting that a method replaces with a value of its own.

    Args:
        flags: The settings given on the command line. A file may set a value for its variants to
            depart from, but a flag that no method takes is a mistake.
    """
    asked, lines = settings.values(config), []
    fixed = {name: {**chosen.defining, **chosen.changes} for name, chosen in methods.items()}
    for name, chosen in methods.items():
        for setting, value in fixed[name].items():
            if value == asked[setting]:
                continue
            taken = any(
                theirs.get(setting, asked[setting]) == asked[setting] for theirs in fixed.values()
            )
            built_in, typed = setting not in chosen.changes, setting in config.typed
            # A 0 switches a part off, so the setting is for the methods that have that part.
            if (built_in and typed and (value or not taken)) or (setting in flags and not taken):
                raise InputError(
                    f"{name} sets {setting} to {_shown(value)}, so it would ignore your "
                    f"{_shown(asked[setting])}. Drop that setting, or put it in a variant: "
                    f'[variants.mine] base = "{name}", {setting} = ...'
                )
            if setting in flags or (built_in and asked[setting] != frozen.DEFAULTS[setting]):
                lines.append(f"{name} keeps its own {setting}, {_shown(value)}.")
        shares = fixed[name].get("ltm.equal_shares", config.ltm.equal_shares)
        if shares and chosen.rehearsal and "ltm.alpha" in {*config.typed, *chosen.changes}:
            lines.append(f"{name} has ltm.equal_shares, so it does not use ltm.alpha.")
    return lines


def _shown(value: object) -> str:
    return str(value).lower()
